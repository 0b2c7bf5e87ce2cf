/* The keys of a process's facts. Any may be missing. Features keep theirs under a prefix of their own:
 * "config.", "fsdp.", "pipeline.", "import." and "whatif.". */
#pragma once

/* Who it was. */
#define FACT_HOST "host"
#define FACT_USER "user"
#define FACT_PID "pid"
#define FACT_PARENT_PID "parent_pid"
#define FACT_COMMAND "command"
#define FACT_DIRECTORY "directory"   /* the working directory */
#define FACT_WALL_CLOCK "wall_clock" /* Unix microseconds at time 0 */
#define FACT_RANK "rank"
#define FACT_LOCAL_RANK "local_rank"
#define FACT_WORLD_SIZE "world_size"
#define FACT_ATTEMPT "attempt" /* the launcher's restart count */
#define FACT_WORKER "worker"   /* "1" in a DataLoader's worker or another helper of a training process */

/* What it ran on. */
#define FACT_MEMCAP_VERSION "version.memcap"
#define FACT_PYTHON_VERSION "version.python"
#define FACT_TORCH_VERSION "version.torch"
#define FACT_CUDA_VERSION "version.cuda"
#define FACT_LIBRARY_PATHS "library_paths"           /* the standard library's and site-packages' folders, one a line */
#define FACT_ALLOCATOR_SETTINGS "allocator.settings" /* the latest; "allocator" records give each change */
#define FACT_ALLOCATOR_BACKEND "allocator.backend"   /* "native" or "cudaMallocAsync" */
/* These follow a device's name, as in "cuda:0.capacity". */
#define FACT_DEVICE_NAME ".name"
#define FACT_DEVICE_CAPACITY ".capacity"
#define FACT_DEVICE_PROCESSORS ".processors"               /* its streaming multiprocessors */
#define FACT_DEVICE_PROCESSOR_THREADS ".processor_threads" /* the most that one of them runs at once */
#define FACT_DEVICE_FRACTION_LIMIT ".limit"                /* the latest, in bytes, under a memory fraction */
#define FACT_STAND_IN "stand_in"                           /* "1" on the stand-in CUDA runtime */

/* How it ended. */
#define FACT_ENDED "ended"           /* "exit N" or "signal N" */
#define FACT_ENDED_TIME "ended_time" /* on the events' clock */
#define FACT_EXCEPTION "exception"   /* the class of the exception that nothing caught */
#define FACT_STOPPED "stopped"       /* "1" where it ended its own recording, and lived on */

/* How far to trust it. */
#define FACT_ORIGIN "origin"           /* "snapshot" or "profiler"; unset for memcap's own */
#define FACT_SIZE_BASIS "size_basis"   /* "requested"; unset means block sizes */
#define FACT_INFERRED "inferred"       /* what was inferred and from what, as a sentence for the user */
#define FACT_PREDICTED "predicted"     /* the change that a what-if made, as words for the user */
#define FACT_NO_TIMES "no_times"       /* "1" where times only count events */
#define FACT_WARNING_PREFIX "warning." /* a sentence that every report shows */
#define FACT_INEXACT_PREFIX "inexact." /* the same, and the figures are marked inexact */
