// Package node tests sampling on the labs: by a node's collector, from outside,
// and by the wrappers of a job's ranks.
package node
