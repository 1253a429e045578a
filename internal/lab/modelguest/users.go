package modelguest

import (
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

const hostKey = "/etc/ssh/ssh_host_ed25519_key"

// users returns the accounts that the configuration asks for, and the name of
// the default one, which is empty when the list leaves it out.
func (c *cloudInit) users() (users []mapping, defaultName string) {
	byDefault := mapping{"name": "debian", "gecos": "Debian", "shell": "/bin/bash", "sudo": "ALL=(ALL) NOPASSWD:ALL"}
	listed, given := c.config["users"]
	entries := slices.Clone(items(listed))
	for name := range strings.FieldsFuncSeq(text(listed), func(r rune) bool { return r == ',' || r == ' ' }) {
		entries = append(entries, name)
	}
	if renamed := c.config["user"]; renamed != nil || !given {
		byDefault = merger{}.mappings(account(renamed), byDefault)
		entries = append(entries, "default")
	}
	for _, entry := range entries {
		user := account(entry)
		if name := text(user["name"]); name == "default" || name == "" {
			user, defaultName = merger{}.mappings(byDefault, user), text(byDefault["name"])
		}
		users = append(users, user)
	}
	return users, defaultName
}

// account reads an entry of users: a name, or settings with either spelling of their keys.
func account(entry any) mapping {
	user := mapping{}
	if name := text(entry); name != "" {
		user["name"] = name
	}
	for key, value := range fields(entry) {
		user[strings.ReplaceAll(key, "-", "_")] = value
	}
	return user
}

func (c *cloudInit) createUsers() string {
	if text(c.config["user"]) != "" {
		c.recoverable("lifecycle.py", "DEPRECATED",
			"'user' of type string is deprecated in 22.2 and scheduled to be removed in 27.2. Use 'users' list instead.")
	}
	users, _ := c.users()
	for _, user := range users {
		name := text(user["name"])
		if !c.system.hasUser(name) {
			c.system.addUser(name, user)
		}
		if password := cmp.Or(text(user["hashed_passwd"]), text(user["plain_text_passwd"])); password != "" {
			c.system.setPassword(name, password)
		}
		for _, rule := range texts(user["sudo"]) {
			if rule != "False" {
				c.system.addLine("/etc/sudoers.d/90-cloud-init-users", name+" "+rule)
			}
		}
		c.system.authorize(name, "", texts(user["ssh_authorized_keys"]))
	}
	return ""
}

func (c *cloudInit) configureSSH() string {
	if enabled(c.config["ssh_deletekeys"], true) {
		c.system.remove(hostKey)
		c.system.remove(hostKey + ".pub")
	}
	if given := fields(c.config["ssh_keys"]); given != nil {
		c.system.write(hostKey, text(given["ed25519_private"]))
		c.system.write(hostKey+".pub", text(given["ed25519_public"]))
	} else if !c.system.exists(hostKey) {
		private, public := newHostKey("root@" + c.currentHostname())
		c.system.write(hostKey, private)
		c.system.write(hostKey+".pub", public)
		c.say("Generating public/private ed25519 key pair.\nYour identification has been saved in " + hostKey)
	}

	c.authorizeAll(slices.Concat(c.source.publicKeys, texts(c.config["ssh_authorized_keys"])))
	return ""
}

// authorizeAll gives keys to the default user and to root.
func (c *cloudInit) authorizeAll(keys []string) {
	_, name := c.users()
	c.system.authorize(name, "", keys)
	refusal := ""
	if enabled(c.config["disable_root"], true) {
		refusal = fmt.Sprintf(`no-port-forwarding,no-agent-forwarding,no-X11-forwarding,command="echo 'Please login as `+
			`the user \"%s\" rather than the user \"root\".';echo;sleep 10;exit 142" `, cmp.Or(name, "NONE"))
	}
	c.system.authorize("root", refusal, keys)
}

// keysToConsole prints on the console itself, so nothing of it is in the output log.
func (c *cloudInit) keysToConsole() string {
	if !enabled(fields(c.config["ssh"])["emit_keys_to_console"], true) {
		return ""
	}
	public, rule := c.system.text(hostKey+".pub"), strings.Repeat("#", 61)
	lines := []string{rule, "-----BEGIN SSH HOST KEY FINGERPRINTS-----"}
	if key, comment, _, _, err := ssh.ParseAuthorizedKey([]byte(public)); err == nil {
		lines = append(lines, fmt.Sprintf("256 %s %s (ED25519)", ssh.FingerprintSHA256(key), comment))
	}
	for _, line := range append(lines, "-----END SSH HOST KEY FINGERPRINTS-----", rule) {
		c.print(fmt.Sprintf("<14>%s cloud-init: %s\n", now().Format(time.Stamp), line))
	}
	c.print("-----BEGIN SSH HOST KEY KEYS-----\n" + strings.TrimSpace(public) + "\n-----END SSH HOST KEY KEYS-----\n")
	return ""
}

func newHostKey(comment string) (private, public string) {
	// None of these calls can fail for a fresh ed25519 key.
	publicKey, privateKey, _ := ed25519.GenerateKey(nil)
	block, _ := ssh.MarshalPrivateKey(privateKey, comment)
	wire, _ := ssh.NewPublicKey(publicKey)
	return string(pem.EncodeToMemory(block)), strings.TrimSpace(string(ssh.MarshalAuthorizedKey(wire))) + " " + comment + "\n"
}

func (c *cloudInit) setPasswords() string {
	if password := text(c.config["password"]); password != "" {
		if _, name := c.users(); name != "" {
			c.system.setPassword(name, password)
		} else {
			c.warn("cc_set_passwords.py", "No default or defined user to change password for.")
		}
	}
	for _, entry := range items(fields(c.config["chpasswd"])["users"]) {
		c.system.setPassword(text(fields(entry)["name"]), text(fields(entry)["password"]))
	}
	return ""
}

// record returns the fields of a user's line in /etc/passwd or /etc/shadow.
func (s *system) record(file, name string) []string {
	for line := range strings.Lines(s.text(file)) {
		if strings.HasPrefix(line, name+":") {
			return strings.Split(line, ":")
		}
	}
	return nil
}

func (s *system) hasUser(name string) bool { return s.record("/etc/passwd", name) != nil }

func (s *system) addUser(name string, settings mapping) {
	uid := 1000
	for strings.Contains(s.text("/etc/passwd"), fmt.Sprintf(":x:%d:", uid)) {
		uid++
	}
	home := cmp.Or(text(settings["homedir"]), "/home/"+name)
	s.mkdir(home)
	s.append("/etc/passwd", fmt.Sprintf("%s:x:%s:%[2]s:%s:%s:%s\n",
		name, cmp.Or(text(settings["uid"]), text(uid)), text(settings["gecos"]), home, cmp.Or(text(settings["shell"]), "/bin/sh")))
	s.append("/etc/shadow", fmt.Sprintf("%s:%s:20000:0:99999:7:::\n", name, cmp.Or(text(settings["passwd"]), "!")))
}

// setPassword stores a hash as it is. Plain text gets a stand-in for yescrypt.
func (s *system) setPassword(name, password string) {
	if !strings.HasPrefix(password, "$") {
		password = fmt.Sprintf("$y$model$%x", sha256.Sum256([]byte(password)))
	}
	s.setHash(name, password)
}

func (s *system) setHash(name, hash string) {
	record := s.record("/etc/shadow", name)
	if len(record) < 2 {
		return
	}
	old := strings.Join(record, ":")
	record[1] = hash
	s.write("/etc/shadow", strings.Replace(s.text("/etc/shadow"), old, strings.Join(record, ":"), 1))
}

func (s *system) authorize(name, options string, keys []string) {
	const home = 5
	if record := s.record("/etc/passwd", name); len(record) > home {
		for _, key := range keys {
			s.addLine(record[home]+"/.ssh/authorized_keys", options+strings.TrimSpace(key))
		}
	}
}

// addLine appends a line to a file that lacks it.
func (s *system) addLine(file, line string) {
	if !strings.Contains("\n"+s.text(file), "\n"+line+"\n") {
		s.append(file, line+"\n")
	}
}
