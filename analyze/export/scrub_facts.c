/* Which of a process's facts and records are copied, and with what text. */
#include "analyze/export/public.h"
#include "analyze/export/scrub.h"
#include "formats/base/text.h"
#include "formats/base/words.h"
#include "formats/config/config.h"
#include "formats/config/profile_records.h"
#include "formats/event/facts.h"

#define REMOVED "(removed)"

static const char number_facts[] = " pid parent_pid wall_clock rank local_rank world_size attempt worker stand_in"
                                   " ended_time stopped no_times hip import.ignored ddp.bucket_view ";
static const char word_facts[] = " ended origin size_basis fsdp.style ";
static const char version_facts[] = " version.memcap version.python version.torch version.cuda ";
static const char device_number_facts[] = " .capacity .processors .processor_threads .limit ";

/* Sentences into which memcap puts nothing from the job. Any other may quote it, as an exception's message does. */
static const char fixed_sentences[] =
    " inferred inferred.rank inferred.order"
    " unseen.device unseen.history warning.cut warning.ddp warning.device warning.devices"
    " warning.history warning.no_torch warning.oom warning.pending warning.segments warning.stacks inexact.addresses"
    " inexact.backend inexact.cuda inexact.cuda_silent inexact.cut inexact.damaged inexact.frees inexact.history"
    " inexact.limit inexact.totals inexact.unfinished ";

/* In these, memcap names every field. */
static const char own_topics[] = " host host_end worker device oom garbage graph allocator optimizer optimized "
                                 "fsdp.unit pipeline.stage " TOPIC_WARNING " ";
static const char profile_topics[] = " " TOPIC_ENTRY " " TOPIC_MODULE " " TOPIC_WARMUP " ";
static const char profile_fields[] = " @function @call @module @edge @device @saved @failed ";

static char *if_only(const char *text, enum vocabulary vocabulary) {
    return public_has_only(text, vocabulary) ? memory_string(text) : NULL;
}

static bool has_prefix_among(const char *key, const char *prefixes) {
    char *prefix = text_format("%.*s", (int)strcspn(key, ".:"), key);
    bool found = word_is_among(prefix, prefixes);
    free(prefix);
    return found;
}

/* ".capacity" for "cuda:0.capacity", or NULL if the key is about no device. */
static const char *device_suffix(const char *key) {
    char *name = text_format("%.*s", (int)strcspn(key, "."), key);
    unsigned device;
    bool is_device = device_parse(name, &device) && !strcmp(name, device_name(device));
    free(name);
    return is_device ? strchr(key, '.') : NULL;
}

static char *anonymous_functions(struct scrub *scrub, const char *list) {
    struct buffer result = {0};
    char *copy = memory_string(list);
    for (char *rest = copy; rest;)
        buffer_print(&result, "%s%s", result.size ? "," : "",
                     aliases_of(&scrub->aliases, ALIAS_FUNCTION, strsep(&rest, ",")));
    free(copy);
    return buffer_text(&result);
}

static char *anonymous_setting(struct scrub *scrub, const char *name, const char *value) {
    for (enum config_key key = 0; key < CONFIG_KEY_COUNT; key++) {
        enum config_type type = config_specs[key].type;
        if (strcmp(name, config_specs[key].name) != 0) continue;
        if (key >= CONFIG_DEFAULT_FUNCTIONS && key <= CONFIG_FSDP_FUNCTIONS) return anonymous_functions(scrub, value);
        if (type != CONFIG_TEXT && type != CONFIG_FOLDER && type != CONFIG_NAMES && type != CONFIG_HOOKS)
            return if_only(value, WORDS_SETTING);
    }
    return NULL;
}

/* NULL, which drops it, unless both the key and the value are known to be harmless. */
static char *anonymous_fact(struct scrub *scrub, const char *key, const char *value) {
    const char *suffix = device_suffix(key);
    if (word_is_among(key, number_facts) || (suffix && word_is_among(suffix, device_number_facts)))
        return if_only(value, WORDS_NONE);
    if (suffix && !strcmp(suffix, FACT_DEVICE_NAME)) return if_only(value, WORDS_DEVICE);
    if (word_is_among(key, word_facts)) return if_only(value, WORDS_OURS);
    if (word_is_among(key, version_facts)) return public_version(value);
    if (word_is_among(key, fixed_sentences)) return memory_string(value);
    if (!strcmp(key, FACT_ALLOCATOR_SETTINGS) || !strcmp(key, FACT_ALLOCATOR_BACKEND))
        return public_allocator_settings(value);
    if (!strcmp(key, FACT_EXCEPTION)) return memory_string(aliases_of(&scrub->aliases, ALIAS_CLASS, value));
    if (!strcmp(key, FACT_PREDICTED)) return memory_string("a change whose description was removed");
    return text_starts_with(key, "config.") ? anonymous_setting(scrub, key + strlen("config."), value) : NULL;
}

/* NULL to drop it. A fact that this release does not know is only kept if it is a number. */
static char *named_fact(const struct scrub *scrub, const char *key, const char *value) {
    int64_t number;
    if (has_prefix_among(key, " user command directory library_paths cluster ")) return NULL;
    if (text_to_integer(value, &number) || word_is_among(key, word_facts) || word_is_among(key, fixed_sentences))
        return memory_string(value);
    if (device_suffix(key) || has_prefix_among(key, " version allocator exception "))
        return secrets_clean_name(&scrub->secrets, value);
    if (has_prefix_among(key, " warning inexact predicted ")) return secrets_clean_sentence(&scrub->secrets, value);
    if (!has_prefix_among(key, " config ") || strpbrk(value, "/\\")) return NULL;
    /* A setting is read again, so it is kept as it is or not at all. */
    char *clean = secrets_clean_sentence(&scrub->secrets, value);
    if (!strcmp(clean, value)) return clean;
    free(clean);
    return NULL;
}

void scrub_facts(struct scrub *scrub) {
    array_each (fact, &scrub->process->catalog->facts) {
        if (!*fact->value) continue;
        char *value = !strcmp(fact->key, FACT_HOST)
                          ? memory_string(aliases_of(&scrub->aliases, ALIAS_HOST, fact->value))
                      : scrub->anonymizes ? anonymous_fact(scrub, fact->key, fact->value)
                                          : named_fact(scrub, fact->key, fact->value);
        if (value)
            catalog_set_fact(scrub->catalog, fact->key, value);
        else if (text_starts_with(fact->key, FACT_INEXACT_PREFIX))
            catalog_set_fact(scrub->catalog, FACT_INEXACT_PREFIX "removed",
                             "The figures are inexact; the reason was removed, as it may have held names.");
        else if (text_starts_with(fact->key, FACT_WARNING_PREFIX))
            catalog_set_fact(scrub->catalog, FACT_WARNING_PREFIX "removed",
                             "The recording gave a warning, which was removed, as it may have held names.");
        else
            catalog_set_fact(&scrub->paths, fact->key, "dropped");
        free(value);
    }
}

static const char *keep_for_record(struct scrub *scrub, char *text) { return *array_push(&scrub->record_texts) = text; }

static char *anonymous_text(struct scrub *scrub, const char *topic, const struct record_field *field) {
    if (!strcmp(field->name, "@function"))
        return memory_string(aliases_of(&scrub->aliases, ALIAS_FUNCTION, field->text));
    if (!strcmp(topic, "allocator")) return public_allocator_settings(field->text);
    if (!strcmp(topic, "worker") && strcmp(field->text, "pt_data_worker") != 0) return memory_string("worker");
    if (!strcmp(topic, TOPIC_WARNING)) return memory_string("memcap gave a warning, whose text was removed");
    bool is_ours = word_is_among(topic, own_topics) || !strcmp(field->name, "@edge");
    if (is_ours && public_has_only(field->text, WORDS_OURS)) return memory_string(field->text);
    return memory_string(text_starts_with(field->name, JSON_PREFIX) ? "null" : REMOVED);
}

/* A profiled function's record has a field for each attribute that the user's hooks set. */
static const char *anonymous_field_name(struct scrub *scrub, const char *name) {
    bool holds_json = text_starts_with(name, JSON_PREFIX);
    const char *own = name + (holds_json ? strlen(JSON_PREFIX) : 0);
    if (word_is_among(name, profile_fields) || (public_has_only(own, WORDS_STATISTIC) && !strpbrk(own, "0123456789")))
        return name;
    return keep_for_record(
        scrub, text_format("%s%s", holds_json ? JSON_PREFIX : "", aliases_of(&scrub->aliases, ALIAS_ATTRIBUTE, own)));
}

/* People search a copy for words such as "private" before they send it, so ours go by their other names there. */
static const char *own_field_name(const char *name) {
    static const char *const names[][2] = {
        {"mem_private", "mem_uss"}, {"private", "uss"}, {"private_dirty", "uss_dirty"}};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!strcmp(name, names[i][0])) return names[i][1];
    return name;
}

static char *named_text(const struct scrub *scrub, const char *topic, const struct record_field *field) {
    bool is_name = word_is_among(field->name, profile_fields) || !strcmp(topic, "allocator") ||
                   word_is_among(field->text, " gpipe 1f1b interleaved pt_data_worker ");
    return (is_name ? secrets_clean_name : secrets_clean_sentence)(&scrub->secrets, field->text);
}

bool scrub_record(void *owner, const char *topic, struct record_field *fields, size_t count) {
    struct scrub *scrub = owner;
    bool is_profile = word_is_among(topic, profile_topics);
    if (scrub->anonymizes && !is_profile && !word_is_among(topic, own_topics)) return false;
    array_each (text, &scrub->record_texts) free(*text);
    scrub->record_texts.count = 0;
    for (struct record_field *field = fields; field < fields + count; field++) {
        if (field->type == RECORD_TEXT)
            field->text = keep_for_record(scrub, scrub->anonymizes ? anonymous_text(scrub, topic, field)
                                                                   : named_text(scrub, topic, field));
        if (scrub->anonymizes)
            field->name = is_profile ? anonymous_field_name(scrub, field->name) : own_field_name(field->name);
    }
    return true;
}
