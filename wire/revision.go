package wire

// Version is the worker protocol that this build speaks.
const Version = 1

// Revision counts the additions to the protocol that the other side has to know about. A worker that states none has 0.
const Revision = RevisionTensorParallel

// RevisionDiagnosis brought the tests of GPUs and rails, the soak, and a diagnosis that outlives a rank.
const RevisionDiagnosis = 1

// RevisionKeep brought kept and held files, [Allocation.Kill], [Allocation.RunDir] and [AllocationStatus.Quiet].
const RevisionKeep = 2

// RevisionBatches brought [Batch] and [Receipt], in place of [Output] and [Ack].
const RevisionBatches = 3

// RevisionProbe brought the probe, [StreamLogged], [Batch.Summary] and [Allocation.Asks].
const RevisionProbe = 4

// RevisionHealing brought [Allocation.Signal] and [SnapshotPath].
const RevisionHealing = 5

// RevisionResources brought [Hello.Resources], [Allocation.Resources] and allocations with no slots.
const RevisionResources = 6

// RevisionStreams brought [FromServer.Channels], for terminals and tunnels.
const RevisionStreams = 7

// RevisionImages brought the spec's image and mounts, [ImagePath] and [AllocationStatus.Images].
const RevisionImages = 8

// RevisionSlurm brought batch jobs: the spec's slurm and submit_env, [Allocation.Job] and [RoleTask].
const RevisionSlurm = 9

// RevisionTensorParallel brought the spec's train.tensor_parallel.
const RevisionTensorParallel = 10
