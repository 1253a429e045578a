package pvelab

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"firstboot/internal/lab/guest"
)

// build makes the cluster that was described, taking no time over it, and then serves it.
func (s *Server) build(cluster Cluster) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, spec := range cluster.Nodes {
		s.nodes = append(s.nodes, newNode(spec, i))
	}
	for _, spec := range cluster.Storages {
		s.storages = append(s.storages, newStorage(spec, s.release.Release))
	}
	for _, name := range cluster.Pools {
		s.pools[name] = &pool{}
	}
	s.buildAccess(cluster)
	if err := s.buildContent(cluster); err != nil {
		return err
	}
	for _, f := range cluster.Faults {
		s.faults = append(s.faults, arm(f))
	}
	s.timing = cluster.Timing
	s.collectStatistics()
	s.background(s.asRoot(s.nodes[0]).statisticsLoop)

	s.authority, err = newAuthority()
	if err != nil {
		return err
	}
	for _, n := range s.nodes {
		if err := s.listen(n); err != nil {
			return err
		}
	}
	if cluster.ServedImage != "" {
		return s.serveImage(cluster.ServedImage)
	}
	return nil
}

func (s *Server) buildAccess(cluster Cluster) {
	s.roles = builtinRoles(s.release.Release)
	for name, privileges := range cluster.Roles {
		s.roles[name] = sortedSet(privileges)
	}
	s.addUser(User{ID: rootUser})
	for _, u := range cluster.Users {
		s.addUser(u)
	}
	s.rootToken = Credentials{TokenID: rootUser + "!lab", Secret: newUUID()}
	s.accounts[rootUser].tokens["lab"] = &apiToken{secret: s.rootToken.Secret}
}

func (s *Server) addUser(u User) {
	if s.accounts[u.ID] == nil {
		s.accounts[u.ID] = &account{tokens: map[string]*apiToken{}}
	}
	a := s.accounts[u.ID]
	a.password, a.totp = u.Password, u.TOTP
	s.setGrants(u.ID, u.Grants)
	for _, t := range u.Tokens {
		a.tokens[t.Name] = &apiToken{secret: t.Secret, separated: t.Separated, expires: int64(digit(t.Expired))}
		s.setGrants(u.ID+"!"+t.Name, t.Grants)
	}
}

func (s *Server) setGrants(subject string, grants []Grant) {
	s.revokeAll(subject)
	for _, g := range grants {
		s.grant(subject, g)
	}
}

func (s *Server) buildContent(cluster Cluster) error {
	// VMs may use files, and backups are made of VMs.
	addFiles := func(backups bool) error {
		for i, f := range cluster.Files {
			if (f.BackupOf != 0) != backups {
				continue
			}
			if err := s.addFile(f); err != nil {
				return fieldError(err.Error(), "files", i)
			}
		}
		return nil
	}
	for i, volid := range cluster.osTemplateVolumes() {
		if err := s.addFile(File{Volume: volid, Content: "a system for containers"}); err != nil {
			return fieldError(err.Error(), "os_templates", i)
		}
	}
	if err := addFiles(false); err != nil {
		return err
	}
	for i, spec := range cluster.Templates {
		if err := s.addVM(spec, true); err != nil {
			return fieldError(err.Error(), "templates", i)
		}
	}
	for i, spec := range cluster.VMs {
		if err := s.addVM(spec, false); err != nil {
			return fieldError(err.Error(), "vms", i)
		}
	}
	for i, spec := range cluster.ContainerTemplates {
		if err := s.addContainer(cluster.withOSTemplate(spec), true); err != nil {
			return fieldError(err.Error(), "container_templates", i)
		}
	}
	for i, spec := range cluster.Containers {
		if err := s.addContainer(cluster.withOSTemplate(spec), false); err != nil {
			return fieldError(err.Error(), "containers", i)
		}
	}
	return addFiles(true)
}

func (s *Server) addFile(f File) error {
	storageName, file, _ := strings.Cut(f.Volume, ":")
	st, err := s.storage(storageName)
	if err != nil {
		return err
	}
	name, err := st.parse(file)
	if err != nil {
		return err
	}
	for _, n := range s.nodes {
		if cmp.Or(f.Node, n.Name) != n.Name || !st.reaches(n) {
			continue
		}
		switch {
		case f.CloudImage:
			err = s.storeCloudImage(n, name, f.Guest)
		case f.BackupOf != 0:
			err = s.storeBackup(n, name, f.BackupOf)
		default:
			err = s.storeFile(n, name, int64(len(f.Content)), func() (io.ReadCloser, error) {
				return io.NopCloser(strings.NewReader(f.Content)), nil
			})
		}
		if err != nil || st.Shared {
			break
		}
	}
	return err
}

func (s *Server) storeCloudImage(n *node, name volumeName, traits guest.Traits) error {
	image, err := s.runtime.ImageFile()
	if err != nil {
		return err
	}
	defer image.Close()
	v := &volume{volumeName: name, open: s.openImage, created: time.Now()}
	v.fileSize, err = image.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if _, err := image.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if importer := s.talosImporter(name); importer != nil {
		v.data, err = importer.ImportTalos(image, "qcow2")
	} else {
		v.data, err = s.runtime.System(traits)
	}
	if err != nil {
		return err
	}
	v.size = v.data.Size()
	v.putOn(n)
	return nil
}

// addVM creates a VM by the rules of the create call.
func (s *Server) addVM(spec VM, template bool) error {
	c := s.asRoot(cmp.Or(s.findNode(spec.Node), s.nodes[0]))
	for key, value := range spec.options() {
		c.params.Set(key, value)
	}
	c.params.Set("vmid", strconv.Itoa(spec.ID))
	options := c.options()
	if err := c.checkCreate(options); err != nil {
		return err
	}
	v := s.addInstance(qemu, spec.ID, c.node, config{})
	if err := c.furnish(v, options); err != nil {
		return err
	}
	if spec.Pool != "" {
		s.poolOf[v.id] = spec.Pool
	}
	if !spec.Blank {
		if err := c.installSystem(v, spec.Guest); err != nil {
			return err
		}
	}
	if template {
		v.config["template"] = "1"
		c.makeBases(v, "")
	}
	if spec.Running && !c.node.Down {
		return c.start(v)
	}
	return nil
}

func (spec VM) options() map[string]string {
	options := map[string]string{}
	maps.Copy(options, spec.Config)
	if spec.Name != "" {
		options["name"] = spec.Name
	}
	return options
}

// installSystem puts the cloud image on the disk that the VM boots from, if it has one.
func (c *call) installSystem(v *instance, traits guest.Traits) error {
	for _, key := range slices.Concat(v.config.bootDevices(), v.config.defaultBootOrder()) {
		d := v.config.drive(key)
		if vol, err := c.existing(d.file()); err == nil && !d.isCDROM() {
			if err := c.fill(vol, func() (guest.Volume, error) { return c.runtime.System(traits) }); err != nil {
				return fmt.Errorf("install the cloud image on %s: %w", key, err)
			}
			break
		}
	}
	return nil
}

func (c Cluster) osTemplateVolumes() []string {
	i := slices.IndexFunc(c.Storages, func(st Storage) bool { return slices.Contains(st.Content, "vztmpl") })
	if i < 0 {
		return nil
	}
	var volids []string
	for _, name := range c.OSTemplates {
		volids = append(volids, c.Storages[i].Name+":vztmpl/"+name)
	}
	return volids
}

func (c Cluster) withOSTemplate(spec Container) Container {
	spec.OSTemplate = cmp.Or(spec.OSTemplate, cmp.Or(c.osTemplateVolumes()...))
	return spec
}

// addContainer creates a container by the rules of the create call.
func (s *Server) addContainer(spec Container, template bool) error {
	c := s.asRoot(cmp.Or(s.findNode(spec.Node), s.nodes[0]))
	c.kind = lxc
	for key, value := range spec.Config {
		c.params.Set(key, value)
	}
	for key, value := range map[string]string{
		"vmid": strconv.Itoa(spec.ID), "hostname": spec.Name, "pool": spec.Pool,
		"ostemplate": spec.OSTemplate, "password": spec.Password, "ssh-public-keys": strings.Join(spec.SSHKeys, "\n"),
	} {
		if value != "" {
			c.params.Set(key, value)
		}
	}
	options, err := c.planContainer("vztmpl")
	if err != nil {
		return err
	}
	v := s.addInstance(lxc, spec.ID, c.node, config{})
	if err := c.unpack(v, options); err != nil {
		return err
	}
	c.joinPool(v.id)
	switch {
	case template:
		return c.convertToTemplate(v)
	case spec.Running && !c.node.Down:
		return c.checkAndBoot(v)
	}
	return nil
}
