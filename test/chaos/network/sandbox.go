//go:build chaos && linux

package network

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

const sandboxVariable = "CHAOS_SANDBOX"

// Sandboxed reports whether this process was started by Rerun.
func Sandboxed() bool { return os.Getenv(sandboxVariable) != "" && os.Getpid() == 1 }

// Rerun runs this program again in namespaces of its own, with more variables. There it may
// build networks without being root, and cannot reach the machine's. When it exits, or this
// process does, the kernel ends all that it started.
func Rerun(variables ...string) (exitCode int, err error) {
	// These are often outside an ordinary user's path.
	if err := os.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin"); err != nil {
		return 0, err
	}
	for _, tool := range []string{"ip", "tc", "nft"} {
		if _, err := exec.LookPath(tool); err != nil {
			return 0, fmt.Errorf("the fault harness needs ip and tc (package iproute2) and nft (package nftables): %w", err)
		}
	}
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(append(os.Environ(), variables...), sandboxVariable+"=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	// Pdeathsig is sent when the thread ends, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, fmt.Errorf("the fault harness needs user namespaces, which this system refuses: %w", err)
	}
	return cmd.ProcessState.ExitCode(), nil
}

// becomeRouter readies the sandbox's own namespace, through which all hosts' packets pass.
func becomeRouter() error {
	if !Sandboxed() {
		return errors.New("a network can be built only in a process started by Rerun")
	}
	// ip keeps its namespaces under /run, and servers look themselves up in /proc.
	for dir, kind := range map[string]string{"/run": "tmpfs", "/proc": "proc"} {
		if err := syscall.Mount(kind, dir, kind, syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC, ""); err != nil {
			return fmt.Errorf("cannot mount %s in the sandbox: %w", dir, err)
		}
	}
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0); err != nil {
		return err
	}
	return ip("link set lo up")
}
