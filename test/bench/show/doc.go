// Package show holds the benchmarks of `jgm ls` and `jgm show`, behind the tag
// bench. Their files are the lines of one real run, copied and spread over time.
package show
