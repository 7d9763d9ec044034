package actors

import "footprints/actors/command"

// stage is commands of one Route that run together. The stages of a batch run one after another.
type stage struct {
	route command.Route
	items []int // rising
}

// stagesOf splits the commands that have no error yet into as few stages as their order allows.
//
// A command runs no earlier than the one before it that has the same subject. One that can touch
// any space, such as a change to a member, is a barrier that nothing crosses.
func stagesOf(commands []command.Command, replies []command.Reply) (stages []stage) {
	barrier, latest := 0, map[string]int{}
	for i, c := range commands {
		if replies[i].Err != nil {
			continue
		}
		traits := c.Traits()
		isBarrier := traits.Route == command.MemberChange || traits.Subject == "" || traits.ReadsOthers
		at := max(barrier, latest[traits.Subject])
		if isBarrier {
			at = max(len(stages)-1, 0)
		}
		for at < len(stages) && stages[at].route != traits.Route {
			at++
		}
		if at == len(stages) {
			stages = append(stages, stage{route: traits.Route})
		}
		stages[at].items, latest[traits.Subject] = append(stages[at].items, i), at
		if isBarrier {
			barrier = at
		}
	}
	return stages
}
