package api

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"
	_ "time/tzdata" // so that every zone works on a machine without any

	"footprints/internal/visit"
)

// maxCachedZones is above the number of zones. A file system accepts endless spellings of each name, so there has to be a bound.
const maxCachedZones = 2000

// zone is a time zone with the edges of the day that was last asked for.
type zone struct {
	location *time.Location
	lastDay  atomic.Pointer[day]
}

type day struct{ start, end visit.Time }

var (
	utc = &zone{location: time.UTC}

	// zones saves reading and parsing a zone's file for each request.
	zones       sync.Map // from name to *zone
	zonesCached atomic.Int64
)

// findZone returns UTC for an empty name.
func findZone(name string) (*zone, error) {
	if name == "" {
		return utc, nil
	}
	if z, found := zones.Load(name); found {
		return z.(*zone), nil
	}
	name = strings.Clone(name) // or the cache would keep the whole request in memory
	location, err := time.LoadLocation(name)
	if err != nil || strings.HasPrefix(strings.ToLower(name), "local") {
		return nil, visit.Invalidf("tz %.40q is not an IANA time zone, such as Asia/Shanghai", name)
	}
	if zonesCached.Add(1)%maxCachedZones == 0 {
		zones.Clear()
	}
	z := &zone{location: location}
	zones.Store(name, z)
	return z, nil
}

func (z *zone) dayOf(t visit.Time) *day {
	if d := z.lastDay.Load(); d != nil && d.start <= t && t < d.end {
		return d
	}
	edges, _ := visit.Calendar{Step: visit.Day, Zone: z.location}.Edges(t, t+1, 1)
	d := &day{edges[0], edges[1]}
	z.lastDay.Store(d)
	return d
}
