package pvelab

import "slices"

// Proxmox makes a file's directory when it is asked for an upload or a download,
// and the task opens the file later. Deleting a directory's last file removes the directory.

// directory holds one kind of content on a storage.
type directory struct {
	storage *storage
	at      place // whose name is the content's
}

func (v volumeName) directoryOn(n *node) directory {
	return directory{v.storage, v.storage.place(n, v.content)}
}

// destination is where a task is to write a file.
type destination struct {
	directory
	gone, opened bool
}

// open reports whether the file could be made. From then on it keeps the directory.
func (d *destination) open() bool {
	d.opened = !d.gone
	return d.opened
}

func (s *Server) destinationsIn(dir directory) (found []*destination) {
	for _, t := range s.tasks {
		if !t.done() && t.destination != nil && t.destination.directory == dir {
			found = append(found, t.destination)
		}
	}
	return found
}

// forkToWrite makes the directory, for earlier tasks too, and starts a task that writes there.
func (c *call) forkToWrite(kind, id string, dir directory, work func(*call) error) (string, error) {
	for _, d := range c.destinationsIn(dir) {
		d.gone = false
	}
	upid, err := c.fork(kind, id, work)
	if err == nil {
		c.tasks[upid].destination = &destination{directory: dir}
	}
	return upid, err
}

func (s *Server) removeIfEmpty(dir directory) {
	for at, v := range dir.storage.volumes {
		if at.node == dir.at.node && v.content == dir.at.name {
			return
		}
	}
	destinations := s.destinationsIn(dir)
	if slices.ContainsFunc(destinations, func(d *destination) bool { return d.opened }) {
		return
	}
	for _, d := range destinations {
		d.gone = true
	}
}
