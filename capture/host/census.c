#include "capture/host/census.h"

#include "formats/base/limits.h"

#include <time.h>
#include <unistd.h>

/* PSS is read on credit, in CPU seconds, which builds up at a share of a core that leaves room under 1% for the rest.
 */
static const double CREDIT_SHARE = 0.006;
static const double CREDIT_MOST = 0.1;     /* saved up */
static const double DEBT_MOST = 0.05;      /* for processes that have no valid reading */
static const double CREDIT_RESERVE = 0.03; /* kept for workers that are changing, as their trend needs many readings */
static const double OLD_SECONDS = 30;

enum { CHANGE_BYTES = 1 << 20, SHARER_BYTES = 32 << 20 };

static double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static struct member *member_of(const struct host_census *census, pid_t pid) {
    uint64_t place = map_get(&census->indices, (uint64_t)pid);
    return place ? &census->members.items[place - 1] : NULL;
}

const struct member *census_find(const struct host_census *census, pid_t pid) {
    const struct member *member = member_of(census, pid);
    return member && member->is_counted ? member : NULL;
}

bool census_descends_from(const struct host_census *census, const struct member *member, pid_t ancestor) {
    for (int depth = 0; member && depth < LIMIT_NESTING; depth++, member = member_of(census, member->status.parent))
        if (member->status.parent == ancestor) return true;
    return false;
}

struct roll {
    const struct host_census *before;
    struct host_census *after;
    pid_t self;
};

/* A host can have thousands of processes, so a stranger's parent is read only once. */
static void enrol(pid_t pid, uint64_t inode, void *context) {
    struct roll *roll = context;
    const struct member *known = member_of(roll->before, pid);
    struct member member = {.pid = pid};
    if (pid == roll->self || ((!known || known->inode != inode) && !proc_status(pid, &member.status))) return;
    if (known && (known->inode == inode || known->status.started == member.status.started)) member = *known;
    member.inode = inode;
    *array_push(&roll->after->members) = member;
    map_put(&roll->after->indices, (uint64_t)pid, roll->after->members.count);
}

static bool measure(struct member *member, double before, double now) {
    double spent = member->is_counted ? member->status.cpu_seconds : 0;
    double since = member->is_counted ? before : member->status.started;
    if (!proc_status(member->pid, &member->status) || !proc_sizes(member->pid, &member->sizes)) return false;
    member->cpu_percent = now > since ? 100 * (member->status.cpu_seconds - spent) / (now - since) : 0;
    return true;
}

static int64_t anonymous_of(const struct member *member) { return member->sizes.rss - member->sizes.shared; }

int64_t member_pss(const struct member *member) {
    const struct reading *reading = &member->reading;
    if (!reading->is_valid || reading->sizes.pss < 0) return -1;
    int64_t pss = reading->sizes.pss + anonymous_of(member) - reading->anonymous;
    return MAXIMUM(MINIMUM(pss, member->sizes.rss), 0);
}

static double credit_needed(const struct member *member, double now) {
    const struct reading *reading = &member->reading;
    if (!reading->is_valid) return -DEBT_MOST;
    bool is_changing = !member->is_root && member->status.touched - reading->touched >= CHANGE_BYTES;
    return is_changing || now - reading->time > OLD_SECONDS ? 0 : CREDIT_RESERVE;
}

/* Of those that can be afforded, the one that has waited longest. */
static struct member *next_to_read(const struct host_census *census, double now) {
    struct member *found = NULL;
    array_each (member, &census->members) {
        if (!member->is_counted || member->reading.is_fresh || census->credit < credit_needed(member, now)) continue;
        if (!member->reading.is_valid) return member;
        if (!found || member->reading.time < found->reading.time) found = member;
    }
    return found;
}

static void take_readings(struct host_census *census, double now, double spent) {
    double earned = census->taken_at ? (now - census->taken_at) * CREDIT_SHARE : CREDIT_RESERVE;
    /* The census itself pays too, but not so much that frequent samples would leave nothing. */
    earned -= census->taken_at ? MINIMUM(spent, earned / 2) : 0;
    census->credit = MINIMUM(census->credit + earned, CREDIT_MOST);
    for (struct member *member; (member = next_to_read(census, now));) {
        double start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
        member->reading = (struct reading){{-1, -1, -1}, now, anonymous_of(member), member->status.touched, true, true};
        proc_own_sizes(member->pid, &member->reading.sizes);
        census->credit -= seconds_on(CLOCK_THREAD_CPUTIME_ID) - start;
    }
}

/* PSS divides each page among those who share it, so a fork or an exit changes that of the parent and the siblings. */
static void void_relatives(struct host_census *census, const struct host_census *with,
                           const struct host_census *without) {
    array_each (changed, &with->members) {
        if (!changed->is_counted || anonymous_of(changed) < SHARER_BYTES || census_find(without, changed->pid))
            continue;
        array_each (member, &census->members) {
            if (member->pid == changed->status.parent || member->status.parent == changed->status.parent)
                member->reading.is_valid = false;
        }
    }
}

void census_take(struct host_census *census, const pid_t *roots, size_t root_count) {
    double start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    struct host_census before = *census;
    *census = (struct host_census){.taken_at = before.taken_at, .credit = before.credit};
    proc_each(enrol, &(struct roll){&before, census, getpid()});

    double now = seconds_on(CLOCK_BOOTTIME);
    array_each (member, &census->members) {
        bool descends = false;
        member->is_root = member->reading.is_fresh = false;
        for (size_t i = 0; i < root_count; i++) {
            member->is_root |= member->pid == roots[i];
            descends = descends || census_descends_from(census, member, roots[i]);
        }
        member->is_counted = (member->is_root || descends) && measure(member, census->taken_at, now);
    }
    void_relatives(census, census, &before);
    void_relatives(census, &before, census);
    census_clear(&before);
    take_readings(census, now, seconds_on(CLOCK_THREAD_CPUTIME_ID) - start);
    census->taken_at = now;
}

void census_clear(struct host_census *census) {
    array_clear(&census->members);
    map_clear(&census->indices);
}
