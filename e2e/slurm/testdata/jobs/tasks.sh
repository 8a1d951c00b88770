#!/bin/bash
record
scontrol show hostnames
srun record
