package verdict

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"firstboot/internal/diag"
)

var awaitingRestart = Verdict{Status: Pending, awaitsRestart: true,
	Detail: "The guest has not booted since it got this seed. It applies the seed at its next boot, and the run after that judges it."}

// withoutVerdict explains a wait in which no channel saw the first boot to its end.
func (s *session) withoutVerdict(ctx context.Context, end ending) Verdict {
	if end == working && !s.Brief && s.work.module == "" && s.agentAnswers.Load() {
		ctx, cancel := context.WithTimeout(ctx, briefWait)
		defer cancel()
		s.findModule(ctx)
	}
	if failure := s.failureSoFar(); failure != nil {
		verdict := s.judge(*failure)
		if end == working {
			verdict.AtWork = true
			verdict.Detail += " cloud-init is still running" + s.position() + "."
		}
		return verdict
	}
	switch {
	case end == cancelled:
		return Verdict{Status: Pending, cutShort: true, Detail: "The wait for the first boot was cut short. The next run judges it."}
	case end == outage:
		return Verdict{Status: Pending, cutShort: true,
			Detail: "The hypervisor stopped answering, so the guest could not be asked. The next run judges its first boot."}
	case end == working && s.Brief:
		return Verdict{Status: Pending, AtWork: true, Detail: "cloud-init is still running" + s.position() + "."}
	case end == working:
		return Verdict{Status: Failed, AtWork: true, Detail: fmt.Sprintf("After %s, cloud-init was still running%s. "+
			"If it needs longer, raise %s. %s", s.Timeout, s.position(), diag.BootTimeout, seeOutput)}
	case end == wentOff:
		return Verdict{Status: Unverified, Detail: "The VM went off before its first boot could be verified."}
	case end == silent && s.Reporter && s.listened.Load() && s.sawTheWholeBoot():
		return Verdict{Status: Failed, Detail: fmt.Sprintf("The guest did not read its seed within %s. "+
			"Check that it boots, that its image has cloud-init, and that nobody else holds its serial console open. "+
			"If it needs longer, raise %s.", s.Timeout, diag.BootTimeout)}
	}
	opening := "The first boot cannot be verified"
	if end == silent {
		opening = fmt.Sprint("Nothing was verified in ", s.asked.Round(time.Second))
	}
	var reasons []string
	for _, reason := range s.reasons {
		reasons = append(reasons, strings.TrimSuffix(reason.Error(), "."))
	}
	slices.Sort(reasons)
	return Verdict{Status: Unverified, Detail: opening + ": " + strings.Join(reasons, "; ") + ". " + s.remedy()}
}

// failureSoFar is the evidence of a boot that has failed already, however it goes on.
func (s *session) failureSoFar() *evidence {
	if len(s.work.stopped)+len(s.work.failed) > 0 {
		return &s.work
	}
	return s.earlyFailure.Load()
}

// sawTheWholeBoot reports whether silence has lasted for all the time that a first boot may take.
func (s *session) sawTheWholeBoot() bool {
	return !s.Brief && !s.AnyAgent && (s.Boot == JustStarted || s.Boot == Started && s.Uptime < s.Timeout)
}

// position completes a sentence on a cloud-init that is running.
func (s *session) position() string {
	if where := s.whereabouts(s.work); where != "" {
		return where
	}
	if s.stage == "init-local" {
		return inItsStage(s.stage) + ", or waiting for the network"
	}
	return inItsStage(s.stage)
}

// missedSeed is the verdict on a guest that has come up with no sign of cloud-init.
func (s *session) missedSeed() Verdict {
	if s.AnyAgent {
		return otherAgentsTurn
	}
	if !s.Reporter {
		return Verdict{Status: Unverified,
			Detail: "The guest has come up, and its serial console showed nothing of cloud-init. " + s.remedy()}
	}
	return Verdict{Status: Failed, Detail: "The guest has come up without reading its seed. Its image lacks cloud-init, has it disabled, " +
		"was not cleaned, or does not see the seed's drive. If cloud-init only starts late, raise " + diag.AgentTimeout + "."}
}

// remedy names the ways to open a channel.
func (s *session) remedy() string {
	const agent = "Install qemu-guest-agent in the template and set " + diag.AgentOn
	switch {
	case s.Store != nil:
		return "Check that the template has cloud-init, enabled and cleaned."
	case s.Console == nil:
		return agent + "; or give the VM a serial port, which needs no agent."
	case !s.Reporter:
		return agent + "; or use " + diag.Documents + ", whose seed reports by itself."
	case s.Agent == nil:
		return "Check that the template has cloud-init, enabled and cleaned. " + agent + " to be told what is wrong with it."
	}
	return "Check that the template has cloud-init, enabled and cleaned, and qemu-guest-agent."
}
