package modelguest

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"firstboot/internal/qemu/serial"
)

const (
	// silentStart is how long a real guest says nothing after power-on or a reboot. A model
	// has ended its boot by then, so it holds the output for a terminal that connects in that time.
	silentStart = 5 * time.Second
	maxHeld     = 1 << 20
)

// console is the guest's end of its serial port.
type console struct {
	port serial.Port

	mu     sync.Mutex
	held   []heldOutput // of the boots that no terminal has collected, oldest first
	prompt string       // the login prompt, once it is up
}

type heldOutput struct {
	until  time.Time
	output []byte
}

// startBoot holds what a new boot prints. What the last one printed stays held only if it leads on to this one.
func (c *console) startBoot(continued bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.prompt = ""
	if !continued {
		c.held = nil
	}
	c.held = append(c.held, heldOutput{until: time.Now().Add(silentStart)})
}

func (c *console) dropHeld() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = nil
}

func (c *console) forgetOldOutput() {
	c.held = slices.DeleteFunc(c.held, func(h heldOutput) bool { return time.Now().After(h.until) })
}

// Write sends text as a terminal device does, with a carriage return before each newline.
func (c *console) Write(text []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	output := bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	c.forgetOldOutput()
	if last := len(c.held) - 1; last >= 0 && len(c.held[last].output) < maxHeld {
		c.held[last].output = append(c.held[last].output, output...)
	}
	_, err := c.port.Write(output)
	return len(text), err
}

func (c *console) connect() io.ReadWriteCloser {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forgetOldOutput()
	var missed []byte
	for _, h := range c.held {
		missed = append(missed, h.output...)
	}
	c.held = nil
	live := c.port.Connect(keyboard{c})
	return struct {
		io.Reader
		io.WriteCloser
	}{io.MultiReader(bytes.NewReader(missed), live), live}
}

func (c *console) offerLogin(hostname string) {
	prompt := hostname + " login: "
	c.mu.Lock()
	c.prompt = prompt
	c.mu.Unlock()
	fmt.Fprintf(c, "\nDebian GNU/Linux 13 %s ttyS0\n\n%s", hostname, prompt)
}

// keyboard takes what a terminal types. The login prompt echoes it, and lets no one in.
type keyboard struct{ console *console }

func (k keyboard) Write(typed []byte) (int, error) {
	k.console.mu.Lock()
	prompt := k.console.prompt
	k.console.mu.Unlock()
	if prompt != "" {
		echo := strings.ReplaceAll(string(typed), "\r", "\n")
		if strings.HasSuffix(echo, "\n") {
			echo += prompt
		}
		fmt.Fprint(k.console, echo)
	}
	return len(typed), nil
}
