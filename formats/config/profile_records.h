/* The records that a process writes of the functions that its configuration profiles. */
#pragma once

#define TOPIC_ENTRY "profile.entry"   /* one at each end of a collected call */
#define TOPIC_MODULE "profile.module" /* one for each module that ran in it */
#define TOPIC_WARMUP "profile.warmup"
#define TOPIC_WARNING "profile.warning"

/* A user's attribute that is no number or text comes as JSON, under a name that starts with this. */
#define JSON_PREFIX "json:"
