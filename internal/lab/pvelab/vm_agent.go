package pvelab

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"time"
	"unicode"

	"firstboot/internal/lab/guest"
	"firstboot/internal/lab/pvelab/schema"
)

const fileReadLimit = 16 << 20

func agentEndpoints() []*endpoint {
	const agent = vmRoot + "/agent/"
	const unrestricted = "VM.GuestAgent.Unrestricted"
	audit := onVM("VM.GuestAgent.Audit", unrestricted)
	list := []*endpoint{
		api("POST"+agent+"ping", audit, agentCommand("ping")).readOnly(),
		api("GET"+agent+"file-read", onVM("VM.GuestAgent.FileRead", unrestricted), withAgent((*call).readGuestFile), schema.Object{
			"file":   schema.String.Required(),
			"count":  schema.Integer.Between(1, fileReadLimit).Since(schema.V92),
			"decode": schema.Boolean.Since(schema.V92),
			"offset": schema.Integer.Min(0).Since(schema.V92),
		}).inWorker(),
		api("POST"+agent+"file-write", onVM("VM.GuestAgent.FileWrite", unrestricted), withAgent((*call).writeGuestFile), schema.Object{
			"content": schema.String.Length(60 << 10).Required(), "encode": schema.Boolean, "file": schema.String.Required(),
		}),
		api("POST"+agent+"exec", onVM(unrestricted), withAgent((*call).exec), schema.Object{
			"command": schema.Strings.Required(), "input-data": schema.String.Length(65536),
		}),
		api("GET"+agent+"exec-status", onVM(unrestricted), withAgent((*call).execStatus),
			schema.Object{"pid": schema.Integer.Required()}).inWorker(),
	}
	for command := range strings.FieldsSeq(`get-fsinfo get-host-name get-memory-block-info get-memory-blocks get-osinfo
		get-time get-timezone get-users get-vcpus info network-get-interfaces`) {
		list = append(list, api("GET"+agent+command, audit, agentCommand(command)).inWorker())
	}
	return append(list, consoleEndpoints()...)
}

func (s *Server) agentProtocol() string {
	if s.since(schema.V92) {
		return "qga"
	}
	return "qmp"
}

// ask runs one command of the guest agent. The agent's refusal is a *guest.AgentError.
func (c *call) ask(v *instance, limit time.Duration, command string, arguments, result any) error {
	ctx, cancel := context.WithTimeout(c.ctx, limit)
	defer cancel()
	var answer json.RawMessage
	err := c.withGuest(v, func(g guest.Guest) (err error) {
		answer, err = g.Agent(ctx, "guest-"+command, arguments)
		if errors.Is(err, guest.ErrNoAgent) {
			<-ctx.Done() // Proxmox cannot tell an absent agent from a slow one
		}
		return err
	})
	if errors.Is(err, guest.ErrNoAgent) {
		return refuse("VM %d %s command 'guest-%s' failed - got timeout", v.id, c.agentProtocol(), command)
	}
	if err != nil || result == nil {
		return err
	}
	return json.Unmarshal(answer, result)
}

func (c *call) pingAgent(v *instance) error {
	return c.ask(v, cmp.Or(c.timing.AgentLimit, 3*time.Second), "ping", nil, nil)
}

// command is ask, with the agent's refusal worded as an error of the API.
func (c *call) command(v *instance, command string, arguments, result any) error {
	err := c.ask(v, 5*time.Second, command, arguments, result)
	refused, ok := errors.AsType[*guest.AgentError](err)
	switch {
	case !ok:
		return err
	case strings.ContainsFunc(refused.Desc, func(r rune) bool { return r > unicode.MaxLatin1 }):
		// The worker dies of writing a wide character.
		return bare(statusProxyFailed, "Broken pipe")
	}
	return refuse("Agent error: %s", refused.Desc)
}

// withAgent makes the checks, and the ping, that precede every agent call.
func withAgent(handle func(*call, *instance) (any, error)) handler {
	return ofInstance(func(c *call, v *instance) (any, error) {
		if err := cmp.Or(
			refuseIf(!v.config.has("agent"), "No QEMU guest agent configured"),
			refuseIf(!v.running(), "VM %d is not running", v.id),
		); err != nil {
			return nil, err
		}
		if c.pingAgent(v) != nil {
			return nil, refuse("QEMU guest agent is not running")
		}
		return handle(c, v)
	})
}

// agentCommand serves a command without parameters, whose refusal is answered with a 200.
func agentCommand(command string) handler {
	return withAgent(func(c *call, v *instance) (any, error) {
		var result json.RawMessage
		err := c.ask(v, 5*time.Second, command, nil, &result)
		if refused, ok := errors.AsType[*guest.AgentError](err); ok {
			return object{"result": object{"error": refused}}, nil
		}
		return object{"result": result}, err
	})
}

// codePoints is how Proxmox puts bytes into JSON: one character for each.
func codePoints(data []byte) string {
	runes := make([]rune, len(data))
	for i, b := range data {
		runes[i] = rune(b)
	}
	return string(runes)
}

func (c *call) readGuestFile(v *instance) (any, error) {
	var handle int
	if err := c.command(v, "file-open", object{"path": c.text("file")}, &handle); err != nil {
		return nil, err
	}
	defer func() { _ = c.command(v, "file-close", object{"handle": handle}, nil) }()
	if offset := c.number("offset"); offset > 0 {
		if err := c.command(v, "file-seek", object{"handle": handle, "offset": offset, "whence": "set"}, nil); err != nil {
			return nil, err
		}
	}
	var chunk struct {
		Data []byte `json:"buf-b64"`
		EOF  bool   `json:"eof"`
	}
	var content []byte
	for limit := c.numberOr("count", fileReadLimit); len(content) < limit && !chunk.EOF; {
		if err := c.command(v, "file-read", object{"handle": handle, "count": min(limit-len(content), 1<<20)}, &chunk); err != nil {
			return nil, err
		}
		content = append(content, chunk.Data...)
	}
	answer := object{"content": codePoints(content), "bytes-read": len(content)}
	if c.text("decode") == "0" {
		answer["content"] = base64.StdEncoding.EncodeToString(content)
	}
	setIf(answer, "truncated", digit(!chunk.EOF))
	return answer, nil
}

func (c *call) writeGuestFile(v *instance) (any, error) {
	content := c.text("content")
	if c.text("encode") != "0" {
		content = base64.StdEncoding.EncodeToString([]byte(content))
	}
	var handle int
	if err := c.command(v, "file-open", object{"path": c.text("file"), "mode": "wb"}, &handle); err != nil {
		return nil, err
	}
	written := c.command(v, "file-write", object{"handle": handle, "buf-b64": content}, nil)
	return nil, cmp.Or(written, c.command(v, "file-close", object{"handle": handle}, nil))
}

func (c *call) exec(v *instance) (any, error) {
	command := c.params["command"]
	if len(command) == 0 {
		return nil, refuse("command can not be empty")
	}
	arguments := object{"path": command[0], "arg": command[1:], "capture-output": true}
	if c.has("input-data") {
		arguments["input-data"] = []byte(c.text("input-data"))
	}
	var started json.RawMessage
	err := c.command(v, "exec", arguments, &started)
	return started, err
}

func (c *call) execStatus(v *instance) (any, error) {
	var status object
	if err := c.command(v, "exec-status", object{"pid": c.number("pid")}, &status); err != nil {
		return nil, err
	}
	for key, value := range status {
		switch value := value.(type) {
		case bool:
			status[key] = digit(value)
		case string:
			output, _ := base64.StdEncoding.DecodeString(value)
			status[key] = codePoints(output)
		}
	}
	return status, nil
}
