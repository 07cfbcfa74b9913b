package main

import (
	"errors"
	"hash/crc32"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// selection is which tests to run. The zero value is all.
type selection struct {
	pattern     *regexp.Regexp
	part, parts uint32
	// image, if set, leaves only the tests that start a container, and is what they start.
	image string
}

func (s *selection) setSlice(text string) error {
	before, after, _ := strings.Cut(text, "/")
	part, partErr := strconv.ParseUint(before, 10, 32)
	parts, partsErr := strconv.ParseUint(after, 10, 32)
	if partErr != nil || partsErr != nil || part < 1 || part > parts {
		return errors.New("write it as K/N, with K from 1 to N")
	}
	s.part, s.parts = uint32(part), uint32(parts)
	return nil
}

// of slices by a hash, so that nobody picks the tests, and a new one moves no other.
func (s selection) of(tests []test) []test {
	return slices.DeleteFunc(slices.Clone(tests), func(t test) bool {
		return s.image != "" && !t.StartsContainers || s.pattern != nil && !s.pattern.MatchString(t.Name) ||
			s.parts > 0 && crc32.ChecksumIEEE([]byte(t.Name))%s.parts != s.part-1
	})
}
