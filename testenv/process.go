package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
	"time"
)

const startTimeout = 2 * time.Minute

// watchdogScript runs a program with a watchdog that signals it when stdin reaches EOF without a
// line, which happens if this process is killed.
const watchdogScript = `signal=$1; shift; exec 3<&0 </dev/null
( (read -r _ <&3 || kill -"$signal" $$) & )
exec "$@" 3<&-`

// A Process is a server process that does not outlive its parent.
type Process struct {
	cmd        *exec.Cmd
	logPath    string
	stopSignal syscall.Signal
	exited     chan struct{}
}

// StartProcess starts cmd and appends its output to logPath. stopSignal terminates it.
func StartProcess(cmd *exec.Cmd, logPath string, stopSignal syscall.Signal) (*Process, error) {
	output, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }()
	pipeReader, pipeWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = pipeReader.Close() }()

	args := append([]string{"-c", watchdogScript, "sh", strconv.Itoa(int(stopSignal)), cmd.Path}, cmd.Args[1:]...)
	shell := exec.Command("/bin/sh", args...)
	shell.Dir, shell.Env, shell.SysProcAttr = cmd.Dir, cmd.Env, cmd.SysProcAttr
	shell.Stdin, shell.Stdout, shell.Stderr = pipeReader, output, output
	if err := shell.Start(); err != nil {
		return nil, errors.Join(err, pipeWriter.Close())
	}
	p := &Process{cmd: shell, logPath: logPath, stopSignal: stopSignal, exited: make(chan struct{})}
	go func() {
		_ = shell.Wait() // the log has the reason for the exit
		_, _ = pipeWriter.WriteString("\n")
		_ = pipeWriter.Close()
		close(p.exited)
	}()
	return p, nil
}

// Await polls ready until it succeeds. If the server exits first or startTimeout elapses, the error
// includes the tail of the server's log.
func (p *Process) Await(ready func() error) error {
	deadline := time.After(startTimeout)
	for {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(25 * time.Millisecond):
			continue
		case <-p.exited:
		case <-deadline:
			p.Signal(syscall.SIGKILL)
		}
		log, _ := os.ReadFile(p.logPath)
		return fmt.Errorf("the server did not start: %w\n%s", err, log[max(0, len(log)-4000):])
	}
}

// PID returns the server's process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stop terminates the server and waits for it to exit.
func (p *Process) Stop() { p.Signal(p.stopSignal) }

// Signal sends a terminating signal and waits for the server to exit.
func (p *Process) Signal(signal syscall.Signal) {
	_ = p.cmd.Process.Signal(signal) // the process may have exited already
	<-p.exited
}

// Send sends a signal, such as SIGSTOP, without waiting.
func (p *Process) Send(signal syscall.Signal) error { return p.cmd.Process.Signal(signal) }

// Exited reports whether the server process has exited.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// DropPrivileges sets the working directory of cmd to dir. If this process is root, it also runs
// cmd as the user nobody, as database servers require, and makes that user the owner of dir.
func DropPrivileges(cmd *exec.Cmd, dir string) error {
	cmd.Dir = dir
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	return errors.Join(uidErr, gidErr, os.Chown(dir, uid, gid))
}

func runQuietly(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
