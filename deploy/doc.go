// Package deploy holds the files that run larder under Docker, Kubernetes and systemd, and
// its alert rules. Its tests check them as far as that is possible without running them.
package deploy
