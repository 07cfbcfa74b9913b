//go:build !linux

package main

import (
	"errors"
	"syscall"
)

var errNotLinux = errors.New("only Linux has them")

func endsWithParent() *syscall.SysProcAttr { return nil }

func inNewNamespace() (*syscall.SysProcAttr, error) { return nil, errNotLinux }

func raiseLoopback() error { return errNotLinux }
