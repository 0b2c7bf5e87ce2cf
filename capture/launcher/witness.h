/* Tells a signal that was sent to memcap alone from one that the whole job got, so that the command gets each once.
 * The kernel does not say which it was. So an idle process sits in the job, and is asked whether it got one too. */
#pragma once

#include <stdbool.h>

/* Call with the signals of interest blocked, and before any thread is started. `words` are main()'s.
 * Returns a socket to ask through, or -1. The witness ends when that is closed, as it is when memcap dies. */
int witness_start(char **words);
void witness_stop(int witness);
/* Takes a moment to say no. */
bool witness_got(int witness, int signal_number);
