package importer

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"footprints/internal/visit"
)

// These errors follow the name of a field.
var (
	errNotATime = errors.New("must be Unix seconds, Unix milliseconds or a date such as 2024-01-31 15:04:05")
	// errWrongOrder ends the import, since the same mistake has turned other rows into wrong dates that look right.
	errWrongOrder = errors.New("shows that day and month are the other way round")
)

var (
	// writtenZone is what may follow the time of day.
	writtenZone = regexp.MustCompile(`^(?:Z|UTC|GMT|(?:UTC|GMT)?([+-])([01]?\d):?([0-5]\d)?(?: UTC)?)$`)
	// compactTime is a date and time with no marks between the parts. As a Unix time it would be before 1990 or centuries ahead.
	compactTime = regexp.MustCompile(`^((?:199|20\d)\d)(\d\d)(\d\d)(?:T?(\d\d)(\d\d)(\d\d(?:\.\d+)?)?(Z|[+-][\d:]+)?)?$`)
	// namedMonth is an English date such as 31-Jan-2024, Wed, 31 Jan 2024 or January 31, 2024, in capitals.
	namedMonth = regexp.MustCompile(`^(?:[A-Z]{3,9},? )??(?:(\d\d?)[ -]([A-Z]{3})[A-Z]*|([A-Z]{3})[A-Z]*\.? (\d\d?)),?[ -](\d{4})(.*)$`)
	// serialDate is how spreadsheets hold the dates from 1982 to 2064: as days since 1900.
	serialDate = regexp.MustCompile(`^[345]\d{4}([.,]\d+)?$`)
)

// timeReader reads the times of one field.
type timeReader struct {
	field string
	zone  *time.Location // of times that name none; nil refuses them
	order string         // of dates that end in the year: "dmy", "mdy", or "" to refuse them
}

func (tr *timeReader) read(text string) (visit.Time, error) {
	at, err := tr.parse(strings.TrimSpace(text))
	if err != nil {
		return 0, fmt.Errorf("%s %w", tr.field, err)
	}
	return at, nil
}

func (tr *timeReader) parse(text string) (visit.Time, error) {
	if parts := compactParts(text); parts != nil {
		year, month, day, hour, minute, second, zone := parts[1], parts[2], parts[3], parts[4], parts[5], parts[6], parts[7]
		return tr.readWritten(fmt.Sprintf("%s-%s-%s %s:%s:%s%s", year, month, day, cmp.Or(hour, "00"), cmp.Or(minute, "00"), cmp.Or(second, "00"), zone))
	}
	switch {
	case text == "":
		return 0, errors.New("is required and must not be empty")
	case rounded(text):
		return 0, errors.New("was rounded to a form like 1.7E+12; save the file again with that column as text")
	case text[0] >= '3' && serialDate.MatchString(text):
		return 0, errors.New("is a spreadsheet serial, a count of days; format the column as yyyy-mm-dd hh:mm:ss and save the file again")
	case strings.Trim(text, "0123456789.eE+") != "" || strings.Count(text, ".") > 1:
		return tr.readWritten(text)
	}
	return readUnix(text)
}

// compactParts tries the pattern only on what starts as such a year does, since most rows have Unix times.
func compactParts(text string) []string {
	if !strings.HasPrefix(text, "20") && !strings.HasPrefix(text, "199") {
		return nil
	}
	return compactTime.FindStringSubmatch(text)
}

// readUnix tells seconds, milliseconds, microseconds and nanoseconds apart by their length.
func readUnix(text string) (visit.Time, error) {
	const microDigits, nanoDigits = 16, 19
	if len(text) == microDigits || len(text) == nanoDigits {
		if _, err := strconv.ParseUint(text, 10, 64); err == nil {
			text = text[:13] + "." + text[13:microDigits]
		}
	}
	at, err := visit.ParseTime("", text)
	if err != nil {
		return 0, errNotATime
	}
	if at < visit.EarliestVisit {
		return 0, errors.New("is too small for Unix seconds; write it as a date such as 2024-01-31 15:04:05")
	}
	return at, nil
}

// digits walks through a written time.
type digits struct {
	rest string
	bad  bool
}

func (d *digits) number(minLength, maxLength int) (value, length int) {
	for length < len(d.rest) && d.rest[length] >= '0' && d.rest[length] <= '9' {
		value, length = value*10+int(d.rest[length]-'0'), length+1
	}
	d.rest, d.bad = d.rest[length:], d.bad || length < minLength || length > maxLength
	return value, length
}

// skip passes over one of the marks, and returns it or zero.
func (d *digits) skip(marks string) (mark byte) {
	if d.rest != "" && strings.IndexByte(marks, d.rest[0]) >= 0 {
		mark, d.rest = d.rest[0], d.rest[1:]
	}
	return mark
}

// readWritten takes a date in numbers, then perhaps a time of day, then perhaps a zone.
// A list of layouts for time.Parse would need several hundred to cover the same.
func (tr *timeReader) readWritten(text string) (visit.Time, error) {
	d := digits{rest: strings.ToUpper(text)}
	year, month, day, err := tr.readDate(&d)
	if errors.Is(err, errNotATime) {
		d = digits{rest: numberMonth(strings.ToUpper(text))}
		year, month, day, err = tr.readDate(&d)
	}
	if err != nil {
		return 0, err
	}
	clock := readClock(&d)
	wall := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	if d.bad {
		return 0, errNotATime
	} else if wall.Day() != day || int(wall.Month()) != month {
		return 0, errors.New("is not a day of the calendar")
	}
	wall = wall.Add(clock)
	switch zone := strings.TrimSpace(d.rest); {
	case zone == "" && tr.zone == nil:
		return 0, fmt.Errorf("%q has no time zone; say which it is in, as in --timezone UTC or --timezone Asia/Shanghai", text)
	case zone == "":
		wall = time.Date(year, wall.Month(), day, wall.Hour(), wall.Minute(), wall.Second(), wall.Nanosecond(), tr.zone)
	case zone != "Z":
		offset, ok := readOffset(zone)
		if !ok {
			return 0, errors.New("ends in something other than Z, UTC or an offset such as +08:00")
		}
		wall = wall.Add(-offset)
	}
	if at := visit.TimeOf(wall); at > visit.Time(0).Add(visit.Day) {
		return at, nil
	}
	return 0, errors.New("is 1 January 1970 or earlier, which stands for no time at all")
}

// numberMonth rewrites a date that names its month, and leaves other text as it is.
func numberMonth(text string) string {
	parts := namedMonth.FindStringSubmatch(text)
	if parts == nil {
		return text
	}
	month, err := time.Parse("Jan", parts[2]+parts[3])
	if err != nil {
		return text
	}
	return fmt.Sprintf("%s-%d-%s%s", parts[5], month.Month(), parts[1]+parts[4], parts[6])
}

func (tr *timeReader) readDate(d *digits) (year, month, day int, err error) {
	first, firstLength := d.number(1, 4)
	mark := d.skip("-/.")
	second, _ := d.number(1, 2)
	sameMark := d.skip("-/.") == mark
	third, thirdLength := d.number(1, 4)
	order := tr.order
	if mark == '.' { // nobody who writes dots puts the month first
		order = cmp.Or(order, "dmy")
	}
	switch {
	case d.bad || !sameMark:
		return 0, 0, 0, errNotATime
	case firstLength == 4:
		return first, second, third, nil
	case thirdLength != 4:
		return 0, 0, 0, errors.New("needs a year of four digits")
	case order == "dmy" && second > 12 && second <= 31 && first <= 12:
		return 0, 0, 0, fmt.Errorf("%w: use --date-order mdy", errWrongOrder)
	case order == "mdy" && first > 12 && first <= 31 && second <= 12:
		return 0, 0, 0, fmt.Errorf("%w: use --date-order dmy", errWrongOrder)
	case order == "dmy":
		return third, second, first, nil
	case order == "mdy":
		return third, first, second, nil
	}
	return 0, 0, 0, fmt.Errorf("is %02d%c%02d%[2]c%[4]d, and such dates may have the day or the month first; add --date-order dmy or --date-order mdy", first, mark, second, third)
}

// readClock returns the time since midnight, which is zero for a bare date.
func readClock(d *digits) time.Duration {
	if d.rest == "" {
		return 0
	}
	d.rest = strings.TrimLeft(d.rest, "T, ")
	var second, fraction, places int
	hour, _ := d.number(1, 2)
	d.skip(":")
	minute, _ := d.number(2, 2)
	if d.skip(":") != 0 {
		if second, _ = d.number(2, 2); d.skip(".,") != 0 {
			fraction, places = d.number(1, 9)
		}
	}
	for ; places < 9; places++ {
		fraction *= 10
	}
	if d.rest = strings.TrimSpace(d.rest); strings.HasPrefix(d.rest, "AM") || strings.HasPrefix(d.rest, "PM") {
		d.bad = d.bad || hour > 12
		if hour %= 12; d.rest[0] == 'P' {
			hour += 12
		}
		d.rest = d.rest[2:]
	}
	d.bad = d.bad || hour > 23 || minute > 59 || second > 59
	return time.Duration((hour*60+minute)*60+second)*time.Second + time.Duration(fraction)
}

func readOffset(zone string) (time.Duration, bool) {
	parts := writtenZone.FindStringSubmatch(zone)
	if parts == nil {
		return 0, false
	}
	hours, _ := strconv.Atoi(parts[1] + parts[2])
	minutes, _ := strconv.Atoi(parts[1] + parts[3])
	return time.Duration(hours*60+minutes) * time.Minute, true
}

// loadZone takes an IANA name or a fixed offset.
func loadZone(name string) (*time.Location, error) {
	if offset, ok := readOffset(name); ok {
		return time.FixedZone(name, int(offset.Seconds())), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("--timezone: %q is not a zone such as UTC, Asia/Shanghai or +08:00", name)
	}
	return zone, nil
}
