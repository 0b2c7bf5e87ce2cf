/* What memcap says once the trace is complete. Anything with a figure in it comes from memreport. */
#pragma once

#include "capture/launcher/session.h"

void closing_tell(struct session *session);
