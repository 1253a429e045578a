package pve

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"firstboot/internal/poll"
	"firstboot/internal/pve/pveapi"
)

// Commands are the steps that no Spec describes: a front door asks for them by name.

// Perform takes one command. Unlike a planned step it is never sent again after
// a lost reply, since a second look cannot tell whether it was done.
func (e *Engine) Perform(ctx context.Context, spec Spec, ref Ref, step Step) (Result, error) {
	vm, err := e.look(ctx, ref, time.Time{})
	if err != nil {
		return Result{}, err
	}
	r := &run{Engine: e, spec: spec, vm: vm, seedBefore: vm.seedName()}
	for retry := (retrier{}); ; {
		if err = r.take(ctx, step); !pveapi.Busy(err) && !errors.Is(err, errLookAgain) {
			break
		}
		if err = retry.after(ctx, e, err); err != nil {
			break
		}
		if err = r.lookAgain(ctx); err != nil {
			break
		}
	}
	if err != nil {
		err = fmt.Errorf("%s: %s: %w", r.vm, step, e.explainStep(ctx, err, step.Needs))
	} else if err = r.lookAgain(ctx); err == nil {
		r.result.Converged = true
		err = r.awaitAndRecord(ctx)
	}
	return r.conclude(ctx, err)
}

// Reboot shuts the guest down within the timeout and starts it again, which applies pending changes.
func (vm *VM) Reboot(timeout time.Duration) Step {
	return vm.powerCommand("reboot", reboot{timeout})
}

// Reset restarts the guest without asking it. Pending changes stay pending.
func (vm *VM) Reset() Step { return vm.powerCommand("reset", signal{name: "reset"}) }

// Pause stops the guest's processors.
func (vm *VM) Pause() Step {
	return vm.powerCommand("pause", signal{name: "suspend"}, Change{"power", string(Running), "paused"})
}

// Unpause lets a paused guest go on.
func (vm *VM) Unpause() Step {
	return vm.powerCommand("resume", signal{name: "resume"}, Change{"power", "paused", string(Running)})
}

// Hibernate saves the guest's memory and powers it off. A start resumes it.
func (vm *VM) Hibernate() Step {
	step := vm.powerCommand("hibernate", signal{"suspend", pveapi.Params{"todisk": "1"}}, Change{"power", string(Running), "hibernated"})
	step.Needs = append(step.Needs, vmNeed(vm.VMID, configDisk))
	return step
}

func (vm *VM) powerCommand(summary string, a action, changes ...Change) Step {
	return Step{Summary: summary, Changes: changes, Needs: []Need{vmNeed(vm.VMID, "VM.PowerMgmt")}, action: a}
}

// Hibernated reports a stopped VM whose memory is saved.
func (vm *VM) Hibernated() bool { return vm.Lock == "suspended" }

// Remove takes keys out of the configuration, and has no Changes when none is set.
// A disk is detached; it is deleted when its unusedN key is removed in turn.
func (vm *VM) Remove(keys []string) Step {
	step := Step{Summary: "remove"}
	var write configure
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		e := edit{key: key, from: vm.config[key]}
		switch {
		case key == "lock":
			e.from = vm.Lock
		case key == "template" && vm.Template:
			e.from = "1"
		}
		if e.from != "" {
			write.edits, step.Changes = append(write.edits, e), append(step.Changes, e.change())
		}
	}
	step.action = write
	return step
}

// Revert drops the pending changes of keys, and has no Changes when none has one.
func (vm *VM) Revert(keys []string) Step {
	step := Step{Summary: "revert"}
	var pending []string
	for _, key := range sortedKeys(vm.live) {
		if slices.Contains(keys, key) {
			pending, step.Changes = append(pending, key), append(step.Changes, edit{key: key, from: vm.config[key], to: vm.live[key]}.change())
		}
	}
	step.action = put{"revert", strings.Join(pending, ",")}
	return step
}

// SetLock locks the VM as the named operation would. Only root@pam can unlock it again.
func (vm *VM) SetLock(lock string) Step {
	return Step{Summary: "lock", Changes: []Change{{"lock", vm.Lock, lock}}, action: put{"lock", lock}}
}

// put sends one parameter of a configuration update.
type put struct{ name, value string }

func (p put) do(ctx context.Context, r *run) error {
	_, err := r.task(ctx, http.MethodPut, r.vm.path("config"), pveapi.Params{p.name: p.value})
	return err
}

// signal is a power command that has taken effect when its task ends.
type signal struct {
	name   string
	params pveapi.Params
}

func (s signal) do(ctx context.Context, r *run) error {
	r.booted = s.name == "reset"
	r.started = r.booted
	_, err := r.task(ctx, http.MethodPost, r.vm.path("status", s.name), s.params)
	return err
}

// startAfterReboot bounds the wait for the start that Proxmox makes by itself, whose failure no task of ours shows.
const startAfterReboot = 3 * time.Minute

type reboot struct{ timeout time.Duration }

func (b reboot) do(ctx context.Context, r *run) error {
	if _, err := r.task(ctx, http.MethodPost, r.vm.path("status", "reboot"), pveapi.Params{"timeout": strconv.Itoa(int(b.timeout.Seconds()))}); err != nil {
		return err
	}
	r.booted, r.started = true, true
	ctx, cancel := context.WithTimeout(ctx, startAfterReboot)
	defer cancel()
	err := poll.Until(ctx, func() (bool, error) {
		err := r.lookAgain(ctx)
		return r.vm.Power == Running, err
	})
	if err != nil {
		return fmt.Errorf("it shut down, but was not seen to start again; its start task on node %s says why: %w", r.vm.Node, err)
	}
	return nil
}

var takesSkipLock = regexp.MustCompile(`/qemu/\d+(/config|/resize|/status/(start|stop|shutdown|reset|suspend|resume))?$`)

// pastLock adds skiplock, where the Spec asks for it and the call has it.
func (r *run) pastLock(path string, params pveapi.Params) pveapi.Params {
	if !r.spec.SkipLock || !takesSkipLock.MatchString(path) {
		return params
	}
	with := pveapi.Params{"skiplock": "1"}
	maps.Copy(with, params)
	return with
}
