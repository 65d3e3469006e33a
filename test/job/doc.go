// Package job tests `jgm run` from outside, as a job's shell and scheduler see it.
package job
