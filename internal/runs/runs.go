// Package runs finds runs in jgm's directories and loads their stories, asking
// the scheduler for what the files lack.
package runs
