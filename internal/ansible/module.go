// Package ansible is the module proxmox_kvm: it turns a task's arguments into a
// vm.Spec and commands, and what the engine did into the task's result.
package ansible

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"
)

// Main speaks Ansible's protocol for binary modules, and returns the exit status.
// The one argument is a file of JSON. When that is empty, the JSON is on stdin.
func Main(ctx context.Context, args []string, stdin io.Reader, stdout io.Writer) int {
	var result Result
	if raw, err := readInput(args, stdin); err != nil {
		result.fail(err)
	} else {
		result = Run(ctx, raw, os.Getenv)
	}
	if err := json.NewEncoder(stdout).Encode(result); err != nil || result.Failed {
		return 1
	}
	return 0
}

func readInput(args []string, stdin io.Reader) (map[string]any, error) {
	if len(args) != 1 {
		return nil, errors.New("this is an Ansible module: call it as firstboot.vm.proxmox_kvm, or give it one file of JSON arguments")
	}
	data, err := os.ReadFile(args[0])
	if err != nil {
		return nil, err
	}
	if len(data) > 0 {
		stdin = bytes.NewReader(data)
	}
	decoder := json.NewDecoder(stdin)
	decoder.UseNumber()
	var raw map[string]any
	if decoder.Decode(&raw) != nil {
		return nil, errors.New("the module's arguments are not a JSON object") // the decoder's error may quote a secret
	}
	if _, fromAnsible := raw["_ansible_version"]; fromAnsible && len(data) > 0 {
		// The file holds secrets. Under become it may not be ours to remove, and Ansible does that later.
		_ = os.Remove(args[0])
	}
	return raw, nil
}

// Run carries out one task, whose arguments are as JSON gave them, Ansible's own included.
func Run(ctx context.Context, raw map[string]any, getenv func(string) string) Result {
	j := &job{checking: raw["_ansible_check_mode"] == true}
	own := maps.Clone(raw)
	maps.DeleteFunc(own, func(name string, _ any) bool { return strings.HasPrefix(name, "_ansible_") })

	given, err := readArguments(documentedOptions(), own, getenv)
	if err == nil {
		j.task, err = newTask(given)
	}
	if err == nil {
		j.task.spec.FirstBoot.Confidential = raw["_ansible_no_log"] == true
		j.engine, err = j.task.engine(j.task.stepTimeout(), getenv)
	}
	if err == nil {
		j.warnings = j.task.idleArguments()
		err = j.do(ctx)
	}

	result := j.result(raw["_ansible_diff"] == true)
	if err != nil {
		result.fail(err)
	}
	result.spell()
	result.hideSecrets(given)
	if raw["_ansible_no_log"] == true && result.Warnings != nil {
		// Ansible prints warnings in spite of no_log, and ours quote the task's values.
		result.Warnings = []string{"This task has warnings, which no_log hides. The module masks its own secrets without no_log."}
	}
	return result
}

func (r *Result) fail(err error) { r.Failed, r.Msg = true, fmt.Sprint(err) }
