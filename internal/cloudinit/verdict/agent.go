package verdict

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"firstboot/internal/poll"
)

// Files in the guest. Those under /run are of this boot; the others may be the template's.
const (
	statusFile       = "/run/cloud-init/status.json"
	resultFile       = "/run/cloud-init/result.json"
	instanceIDFile   = "/run/cloud-init/.instance-id"
	enabledFile      = "/run/cloud-init/enabled"
	disabledFile     = "/run/cloud-init/disabled"
	dsIdentifyLog    = "/run/cloud-init/ds-identify.log"
	reportFile       = "/run/firstboot/report"
	configFile       = "/etc/cloud/cloud.cfg"
	switchedOffFile  = "/etc/cloud/cloud-init.disabled"
	lastInstanceFile = "/var/lib/cloud/data/instance-id"
	bootFinishedFile = "/var/lib/cloud/instance/boot-finished"
	savedReportFile  = "/var/lib/cloud/instance/firstboot/report"
	runcmdFile       = "/var/lib/cloud/instance/scripts/runcmd"
	userScriptFile   = "/var/lib/cloud/instance/scripts/part-001"
	mainLog          = "/var/log/cloud-init.log"
	outputLog        = "/var/log/cloud-init-output.log"
	manualCleanFile  = "/var/lib/cloud/instance/manual-clean"
	linuxFile        = "/proc/version"
	uptimeFile       = "/proc/uptime"
)

const (
	// maxReads is the number of workers that a Proxmox node has by default.
	maxReads = 3
	// relaxedPause spares the hypervisor while the reporter is heard elsewhere.
	relaxedPause = 5 * time.Second
	// reporterLag is how long a reporter may take to conclude once cloud-init has ended.
	reporterLag = time.Minute
	// clockSlack allows for a guest that started a little before the wait did.
	clockSlack = 2 * time.Second
)

// inquiry is the agent's channel.
type inquiry struct {
	*session
	sawRunning bool
	// expected is set once cloud-init is known to be on its way.
	expected bool
	// following is when cloud-init's own status was last read, while the report is read in its stead.
	following time.Time
	// idleSince is when cloud-init was first found installed and not started; endedSince, ended before its reporter.
	idleSince, endedSince time.Time
	// rereads slows the reading of the logs, while they say that more is to come.
	rereads poll.Backoff
	proofs  proofCache
	// vouched is set while the guest's report is that of this very seed.
	vouched bool
}

func (s *session) askAgent(ctx context.Context, link *link) (Verdict, error) {
	q := inquiry{session: s, rereads: poll.Backoff{Min: 250 * time.Millisecond, Max: relaxedPause}}
	backoff := poll.Backoff{Min: 100 * time.Millisecond, Max: 300 * time.Millisecond}
	for {
		e, err := q.look(ctx)
		var verdict Verdict
		if err == nil && e.state != running {
			verdict, err = q.conclude(ctx, e)
		}
		link.answered(err)
		s.agentAnswers.Store(err == nil)
		switch {
		case errors.Is(err, ErrBlocked): // its text is the guest's
			return Verdict{}, fmt.Errorf("%w, as it does by default on Red Hat's family "+
				"(allow the guest-file calls in /etc/sysconfig/qemu-ga, and SELinux's virt_qemu_ga_read_nonsecurity_files)", ErrBlocked)
		case endsChannel(err):
			return Verdict{}, err
		case err != nil:
			q.expected, q.idleSince, q.following = false, time.Time{}, time.Time{} // the guest may be rebooting
		case verdict.Status != "":
			return verdict, nil
		}
		for asked := time.Now(); ; {
			if backoff.Pause(ctx) != nil {
				return Verdict{}, errors.New("the guest agent never answered")
			}
			if !s.reporterHeard.Load() || time.Since(asked) >= relaxedPause {
				break
			}
		}
	}
}

// conclude judges the evidence, unless it is of a boot from before the seed came.
func (q *inquiry) conclude(ctx context.Context, e evidence) (Verdict, error) {
	isOurs := q.IsInstance != nil && e.instanceID != "" && q.IsInstance(e.instanceID)
	isEarlier := isOurs && q.Amends && !q.vouched
	if (!isOurs || isEarlier) && !q.hasBooted() {
		f, err := q.read(ctx, uptimeFile, manualCleanFile)
		var uptime float64
		_, unknown := fmt.Sscan(f[uptimeFile], &uptime)
		switch {
		case err != nil:
			return Verdict{}, err
		case unknown == nil && !q.Delivered.IsZero() && uptime < time.Since(q.Delivered).Seconds():
		// Unless it was told to keep its instance, cloud-init takes up a new seed at any boot.
		case q.Boot == NotRestarted, (isEarlier || q.ranAnother(e)) && !f.has(manualCleanFile):
			return awaitingRestart, nil
		}
	}
	if isEarlier && q.Reporter {
		return missedSettings, nil
	}
	return q.judge(e), nil
}

// look makes one call while there is nothing new. A call to an absent agent
// ties up a worker of the hypervisor, so only an answer leads to more.
func (q *inquiry) look(ctx context.Context) (evidence, error) {
	if time.Since(q.following) < relaxedPause {
		if e, found, err := q.report(ctx); found || err != nil {
			return e, err
		}
	}
	content, err := q.Agent.ReadFile(ctx, statusFile)
	if errors.Is(err, fs.ErrNotExist) {
		q.tell("the guest agent answers")
		return q.notStarted(ctx)
	}
	if err != nil {
		return evidence{}, err
	}
	q.sawRunning = true
	status := parseStatus(content)
	if q.Reporter && (status.ended || !q.reporterHeard.Load()) {
		e, found, err := q.report(ctx)
		if found && !status.ended {
			q.following = time.Now()
		}
		if err != nil || found && (e.state != running || !status.ended) {
			q.noteErrors(status.errors)
			return e, err
		}
	}
	if status.ended {
		e, err := q.ended(ctx, status)
		if err == nil && e.state == running {
			q.inStage(status.stage)
			err = q.rereads.Pause(ctx)
		}
		return e, err
	}
	q.noteErrors(status.errors)
	if q.Brief {
		q.findModule(ctx)
	}
	q.inStage(status.stage)
	return evidence{state: running}, nil
}

// report reads the reporter's file, and finds nothing in that of another instance.
func (q *inquiry) report(ctx context.Context) (e evidence, found bool, err error) {
	f, err := q.read(ctx, reportFile)
	e, found = q.parseReport(f[reportFile])
	found = found && !q.ranAnother(e)
	if found && e.state == running {
		q.atWork(e)
	}
	return e, found, err
}

// parseReport also notes whose report it is.
func (q *inquiry) parseReport(content string) (evidence, bool) {
	r, found := parseReport(content)
	q.vouched = found && q.Amends && q.proofs.holds(r, q.Seal)
	return r.evidence, found
}

// noteErrors keeps the verdict for the case that cloud-init, having shown an error, never ends.
func (q *inquiry) noteErrors(errors []string) {
	if len(errors) > 0 {
		e := evidence{state: finished}
		e.addErrors(errors)
		q.earlyFailure.Store(&e)
	}
}

// findModule reads the log for the module that is running, which only the reporter tells unasked.
func (s *session) findModule(ctx context.Context) {
	log, _ := s.Agent.ReadFile(ctx, mainLog) // the stage will do without it
	if boots := parseBoots(string(log)); len(boots) > 0 && boots[len(boots)-1].module != "" {
		s.atWork(evidence{module: boots[len(boots)-1].module})
	}
}

// files holds the guest's files by path. A missing file has no entry.
type files map[string]string

func (f files) has(path string) bool {
	_, found := f[path]
	return found
}

func (q *inquiry) read(ctx context.Context, paths ...string) (files, error) {
	var mutex sync.Mutex
	found := files{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxReads)
	for _, path := range paths {
		group.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			content, err := q.Agent.ReadFile(ctx, path)
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			mutex.Lock()
			defer mutex.Unlock()
			found[path] = string(content)
			return err
		})
	}
	return found, group.Wait()
}

// notStarted tells a cloud-init that is yet to start from one that never will.
func (q *inquiry) notStarted(ctx context.Context) (evidence, error) {
	if q.expected {
		return evidence{state: running}, nil
	}
	f, err := q.read(ctx, enabledFile, disabledFile, switchedOffFile, dsIdentifyLog, configFile, linuxFile)
	switch {
	case err != nil:
		return evidence{}, err
	case f.has(disabledFile), f.has(switchedOffFile) && f.has(configFile) && !f.has(enabledFile):
		return q.switchedOff(ctx, f[dsIdentifyLog])
	case f.has(enabledFile):
		q.expected = true
		return evidence{state: running}, nil
	case f.has(configFile):
		// Without systemd, nothing shows that it will start. Where it never does, the guest is asked gently.
		q.idleSince = cmp.Or(q.idleSince, time.Now())
		if time.Since(q.idleSince) >= q.Patience {
			return evidence{state: idle}, nil
		}
		return evidence{state: running}, q.rereads.Pause(ctx)
	case f.has(linuxFile):
		return evidence{state: absent}, nil
	}
	return evidence{state: notLinux}, nil
}

// switchedOff allows for user-data that disables cloud-init and then reboots.
func (q *inquiry) switchedOff(ctx context.Context, dsIdentify string) (evidence, error) {
	f, err := q.read(ctx, lastInstanceFile, mainLog, outputLog, savedReportFile)
	if err != nil {
		return evidence{}, err
	}
	id := strings.TrimSpace(f[lastInstanceFile])
	e := evidence{state: disabled}
	switch {
	case id != "" && (q.sawRunning || q.IsInstance != nil && q.IsInstance(id)):
		if saved, found := parseReport(f[savedReportFile]); found && q.Reporter && saved.instanceID == id {
			return saved.evidence, nil
		}
		e = evidence{state: hidden, instanceID: id}
		if first, _ := firstBoot(parseBoots(f[mainLog]), id); len(first) > 0 {
			e.readLogs(first, f[outputLog])
		}
	case strings.Contains(dsIdentify, "No ds found"):
		e.addSign(noSeed)
	}
	return e, nil
}

// ended gathers the evidence once cloud-init's last stage is over.
func (q *inquiry) ended(ctx context.Context, status status) (evidence, error) {
	f, err := q.read(ctx, mainLog, outputLog, resultFile, instanceIDFile, bootFinishedFile, reportFile)
	if err != nil || !f.has(resultFile) {
		return evidence{state: running}, err
	}
	e := evidence{instanceID: strings.TrimSpace(f[instanceIDFile])}
	result, readable := parseResult(f[resultFile])
	if !readable || e.instanceID == "" && len(result.Errors) == 0 && !result.missedSeed() {
		return evidence{state: running}, nil // caught between two boots
	}
	if result.missedSeed() {
		e.addSign(noSeed)
	}
	// The reporter alone knows of each command, and keeps what a later boot has wiped.
	if report, found := q.parseReport(f[reportFile]); found && report.instanceID == e.instanceID {
		q.endedSince = cmp.Or(q.endedSince, time.Now())
		if report.state != running || time.Since(q.endedSince) < reporterLag {
			return report, nil
		}
		e.addSign(unfollowed) // something has ended the reporter
	}
	first, later := firstBoot(parseBoots(f[mainLog]), e.instanceID)
	e.state = q.stateOf(first, later, f.has(bootFinishedFile))
	if e.state == running {
		return e, nil
	}
	if len(first) > 0 {
		e.readLogs(first, f[outputLog])
	}
	// After a signal, these two files speak only of the signal.
	if len(later) == 0 && (len(first) == 0 || !first[len(first)-1].terminated) {
		e.addErrors(result.Errors)
		for _, warning := range status.warnings {
			e.addWarning(warning)
		}
	}
	return q.excuseReboot(ctx, e)
}

// stateOf says how a first boot ended, by the log.
func (q *inquiry) stateOf(first, later []*boot, bootFinished bool) state {
	if len(first) == 0 || first[0].skipped {
		return hidden
	}
	last := first[len(first)-1]
	switch {
	case last.resumes():
		return running
	case !last.done && (last.terminated || len(later) > 0 || !bootFinished):
		return interrupted
	case len(later) > 0:
		// A first boot from before the seed came may have been the template's.
		age := later[len(later)-1].ended.Sub(first[0].began)
		if first[0].began.IsZero() || age < 0 || age > time.Since(cmp.Or(q.Delivered, q.began))+clockSlack {
			return hidden
		}
	}
	return finished
}

// excuseReboot finds the interruption that user-data's very last command may have asked for.
func (q *inquiry) excuseReboot(ctx context.Context, e evidence) (evidence, error) {
	if e.state != interrupted || !slices.Contains(moduleNames([]string{e.module}), "scripts-user") {
		return e, nil
	}
	f, err := q.read(ctx, userScriptFile, runcmdFile)
	if endsWithReboot(f[userScriptFile] + "\n" + f[runcmdFile]) {
		e.state = unproven
	}
	return e, err
}

func (e *evidence) readLogs(first []*boot, output string) {
	for _, b := range first {
		for _, warning := range b.warnings {
			e.addWarning(warning)
		}
	}
	if e.state == interrupted {
		e.module = first[len(first)-1].module
	}
	e.readOutput(outputOf(output, first))
}
