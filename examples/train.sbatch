#!/bin/bash
#SBATCH --job-name=spirals
#SBATCH --gres=gpu:2
#SBATCH --cpus-per-task=4
#SBATCH --mem=8G
#SBATCH --time=00:30:00

# With exec, Slurm's signals reach jgm, which records them and passes them on.
# On several nodes, put jgm inside srun: srun jgm run -- torchrun ...
exec jgm run -- torchrun --standalone --nproc-per-node 2 examples/train.py --epochs 200
