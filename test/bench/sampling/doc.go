// Package sampling measures what sampling costs. The GPUs are the tests'
// stand-in, so the figures leave out a real driver's own work.
// JGM_TEST_WANDB_PYTHON names a Python with wandb, the peer.
package sampling
