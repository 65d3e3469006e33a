// Package e2e tests jgm's programs from outside. The tests with the build tag
// backends need the Slurm lab, Prometheus and Jaeger: run `make test-backends`.
package e2e
