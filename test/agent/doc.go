// Package agent tests jgm setup, forward, agent and gc as a user runs them.
package agent
