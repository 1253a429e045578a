package xenorchestra

import (
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/xo"
)

// match pairs blocks with prior ones, by each test in turn from the surest. So
// removing or reordering a block leaves the others with their own devices.
func match[T any](blocks, prior []T, tests ...func(block, prior T, samePlace bool) bool) []int {
	pairs := slices.Repeat([]int{-1}, len(blocks))
	for _, same := range tests {
		for i, block := range blocks {
			for j := range prior {
				if pairs[i] < 0 && !slices.Contains(pairs, j) && same(block, prior[j], i == j) {
					pairs[i] = j
				}
			}
		}
	}
	return pairs
}

// unmatched returns the prior blocks that are no longer declared.
func unmatched[T any](prior []T, pairs []int) (left []T) {
	for j, block := range prior {
		if !slices.Contains(pairs, j) {
			left = append(left, block)
		}
	}
	return left
}

// detachedDisk is a disk that a block once had.
type detachedDisk struct {
	Name     string `json:"name"`
	VDI      string `json:"vdi"`
	Position int    `json:"position"`
}

// diskMatch gives, for each block, the index of its prior one or -1, and the disk that it brings back or nil.
type diskMatch struct {
	pairs  []int
	former []*xo.DiskRef
	// doubt is set where a block may be a renamed one or a new one, so that a guess could swap in a blank disk.
	doubt error
}

// matchDisks goes by name, and takes what is left for renames as far as sizes or places leave no doubt.
func matchDisks(blocks, prior []diskModel, detached []detachedDisk) diskMatch {
	m := diskMatch{former: make([]*xo.DiskRef, len(blocks)), pairs: match(blocks, prior,
		func(a, b diskModel, _ bool) bool {
			return a.Name.Equal(b.Name) && a.SR.Equal(b.SR) && a.Size.Equal(b.Size)
		},
		func(a, b diskModel, _ bool) bool { return a.Name.Equal(b.Name) },
	)}
	detached = slices.Clone(detached)
	var added, gone []int
	for i, block := range blocks {
		k := slices.IndexFunc(detached, func(d detachedDisk) bool { return d.Name == block.Name.ValueString() })
		switch {
		case m.pairs[i] >= 0:
		case k >= 0:
			m.former[i] = &xo.DiskRef{VDI: detached[k].VDI, Position: detached[k].Position}
			detached = slices.Delete(detached, k, k+1)
		default:
			added = append(added, i)
		}
	}
	for j := range prior {
		if !slices.Contains(m.pairs, j) {
			gone = append(gone, j)
		}
	}
	sized := func(indexes []int, among []diskModel, like diskModel) []int {
		return slices.DeleteFunc(slices.Clone(indexes), func(i int) bool { return !among[i].Size.Equal(like.Size) })
	}
	for _, i := range added {
		if twins := sized(gone, prior, blocks[i]); len(twins) == 1 && len(sized(added, blocks, blocks[i])) == 1 {
			m.pairs[i] = twins[0]
		}
	}
	added = slices.DeleteFunc(added, func(i int) bool { return m.pairs[i] >= 0 })
	gone = slices.DeleteFunc(gone, func(j int) bool { return slices.Contains(m.pairs, j) })
	if len(added) > 0 && len(gone) > 0 && !slices.Equal(added, gone) {
		m.doubt = fmt.Errorf("this edit takes out %s and brings in %s, and it is not clear whether those are new disks or renamed ones. "+
			"Apply it in two steps: first only the new names, with the blocks in their places, or first only the removal",
			diskNames(prior, gone), diskNames(blocks, added))
	}
	for _, i := range added {
		if slices.Contains(gone, i) {
			m.pairs[i] = i
		}
	}
	return m
}

func diskNames(disks []diskModel, indexes []int) string {
	var names []string
	for _, i := range indexes {
		names = append(names, "disk "+disks[i].Name.String())
	}
	return strings.Join(names, " and ")
}

// isAmong allows for a move or a revert, which gives a disk a new id in its old place.
func (d diskModel) isAmong(disks []diskModel) bool {
	return slices.ContainsFunc(disks, func(other diskModel) bool { return d.VDI.Equal(other.VDI) || d.Position.Equal(other.Position) })
}

// noteDisks remembers the disks that state had and has no more, and forgets those that it has again.
func (r *record) noteDisks(before, after []diskModel) {
	r.Detached = slices.DeleteFunc(r.Detached, func(d detachedDisk) bool {
		return slices.ContainsFunc(after, func(a diskModel) bool {
			return a.VDI.ValueString() == d.VDI || a.Name.ValueString() == d.Name && !a.isAmong(before)
		})
	})
	for _, disk := range before {
		if vdi := disk.VDI.ValueString(); vdi != "" && !disk.isAmong(after) {
			r.Detached = append(r.Detached, detachedDisk{disk.Name.ValueString(), vdi, place(disk.Position)})
		}
	}
}
