/* PyTorch runs so much code between two hooks that each starts outside the cache, and costs what it has to fetch.
 * These marks keep the path of a steady step short, straight and in one place. */
#pragma once

/* Runs for each block, module call or autograd node. What it calls is compiled into it, unless that is WARM or COLD. */
#define HOT __attribute__((hot, flatten))
/* The same, for a function with several callers that is too large to copy into each. */
#define WARM __attribute__((hot, flatten, noinline))
/* Runs seldom. The branches that lead to it are moved out of the way too. */
#define COLD __attribute__((cold, noinline))
