#include "analyze/measure/timeline.h"
