package stack

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// tick is the unit of the times in /proc/PID/stat (USER_HZ).
const tick = 10 * time.Millisecond

// CPU is user plus system time, by kind of process.
type CPU struct {
	Server, Valkey, Postgres time.Duration
	Generator                time.Duration // the benchmark itself, which is no part of the stack
}

// Total is what the stack used.
func (c CPU) Total() time.Duration { return c.Server + c.Valkey + c.Postgres }

// Since is what was used after an earlier reading.
func (c CPU) Since(earlier CPU) CPU {
	return CPU{c.Server - earlier.Server, c.Valkey - earlier.Valkey, c.Postgres - earlier.Postgres, c.Generator - earlier.Generator}
}

// CPU reads what the stack's running programs and their children, alive or exited, have used so far.
func (s *Stack) CPU() (CPU, error) {
	var cpu CPU
	into := map[int]*time.Duration{}
	for _, server := range s.Servers {
		into[server.cmd.Process.Pid] = &cpu.Server
	}
	if s.valkey != nil {
		into[s.valkey.cmd.Process.Pid] = &cpu.Valkey
	}
	if s.Database != nil {
		into[s.lab.postgres.Pid()] = &cpu.Postgres
	}
	for pid, sum := range into {
		used, err := familyCPU(pid)
		if err != nil {
			return CPU{}, fmt.Errorf("reading the CPU time of process %d: %w", pid, err)
		}
		*sum += used
	}
	var err error
	cpu.Generator, err = OwnCPU()
	return cpu, err
}

// AwaitIdle returns once the stack uses under a tenth of a core, so that work left over from a start or a load is not metered.
func (s *Stack) AwaitIdle(ctx context.Context) error {
	const period = 300 * time.Millisecond
	var before CPU
	return s.Servers[0].await(ctx, "the stack to be idle", period, func() (bool, error) {
		now, err := s.CPU()
		used := now.Since(before).Total()
		before = now
		return used < period/10, err
	})
}

// OwnCPU is what the benchmark itself has used so far.
func OwnCPU() (time.Duration, error) { return processCPU(os.Getpid()) }

// familyCPU sums a process, its children, and the children it has reaped. A child reaped during
// the reading could be counted twice or not at all, so then the reading is taken again.
func familyCPU(pid int) (time.Duration, error) {
	parent, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	for {
		before, err := parent.Stat()
		if err != nil {
			return 0, err
		}
		all, err := procfs.AllProcs()
		if err != nil {
			return 0, err
		}
		sum := time.Duration(before.CUTime+before.CSTime) * tick
		for _, process := range all {
			if stat, err := process.Stat(); err == nil && (stat.PID == pid || stat.PPID == pid) {
				used, _ := processCPU(stat.PID) // one that has just gone shows in the check below
				sum += used
			}
		}
		after, err := parent.Stat()
		if err != nil || after.CMinFlt == before.CMinFlt {
			return sum, err
		}
	}
}

// processCPU reads the clock that clock_getcpuclockid(3) names: all threads, in nanoseconds, not ticks.
func processCPU(pid int) (time.Duration, error) {
	const schedulerClock = 2
	var used unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &used)
	return time.Duration(used.Nano()), err
}

// Resident is the process's resident memory in bytes, now and at its peak.
func (p *Process) Resident() (now, peak uint64, err error) {
	process, err := procfs.NewProc(p.cmd.Process.Pid)
	if err != nil {
		return 0, 0, err
	}
	status, err := process.NewStatus()
	return status.VmRSS, status.VmHWM, err
}
