#include "capture/host/census.h"

#include "formats/base/limits.h"

#include <time.h>
#include <unistd.h>

static const double PSS_SHARE = 0.006;      /* of a core, which leaves room under 1% for the rest of a sample */
static const double PSS_MOST_CREDIT = 0.05; /* seconds saved up, and also borrowed for a process's first reading */

static double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static struct member *member_of(const struct census *census, pid_t pid) {
    uint64_t place = map_get(&census->indices, (uint64_t)pid);
    return place ? &census->members.items[place - 1] : NULL;
}

const struct member *census_find(const struct census *census, pid_t pid) {
    const struct member *member = member_of(census, pid);
    return member && member->is_counted ? member : NULL;
}

bool census_descends_from(const struct census *census, const struct member *member, pid_t ancestor) {
    for (int depth = 0; member && depth < LIMIT_NESTING; depth++, member = member_of(census, member->status.parent))
        if (member->status.parent == ancestor) return true;
    return false;
}

struct roll {
    const struct census *before;
    struct census *after;
    pid_t self;
};

/* A host can have thousands of processes, so a stranger's parent is read only once. */
static void enrol(pid_t pid, uint64_t inode, void *context) {
    struct roll *roll = context;
    const struct member *known = member_of(roll->before, pid);
    struct member member = {.pid = pid, .own = {-1, -1, -1}};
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

static struct member *longest_unread(const struct census *census, double now) {
    struct member *found = NULL;
    array_each (member, &census->members) {
        if (member->is_counted && member->read_at < (found ? found->read_at : now)) found = member;
    }
    return found;
}

static void read_own_sizes(struct census *census, double now) {
    census->credit = MINIMUM(census->credit + (now - census->taken_at) * PSS_SHARE, PSS_MOST_CREDIT);
    if (!census->taken_at) census->credit = PSS_MOST_CREDIT / 5;
    for (struct member *member; (member = longest_unread(census, now));) {
        if (census->credit <= (member->read_at ? 0 : -PSS_MOST_CREDIT)) break;
        double start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
        member->is_fresh = proc_own_sizes(member->pid, &member->own);
        member->read_at = now;
        census->credit -= seconds_on(CLOCK_THREAD_CPUTIME_ID) - start;
    }
}

void census_take(struct census *census, const pid_t *roots, size_t root_count) {
    struct census after = {.taken_at = census->taken_at, .credit = census->credit};
    proc_each(enrol, &(struct roll){census, &after, getpid()});
    census_clear(census);
    *census = after;

    double now = seconds_on(CLOCK_BOOTTIME);
    array_each (member, &census->members) {
        bool is_wanted = false;
        for (size_t i = 0; i < root_count && !is_wanted; i++)
            is_wanted = member->pid == roots[i] || census_descends_from(census, member, roots[i]);
        member->is_counted = is_wanted && measure(member, census->taken_at, now);
        member->is_fresh = false;
    }
    read_own_sizes(census, now);
    census->taken_at = now;
}

void census_clear(struct census *census) {
    array_clear(&census->members);
    map_clear(&census->indices);
}
