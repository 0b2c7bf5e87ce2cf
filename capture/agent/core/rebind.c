#include "capture/agent/core/rebind.h"

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__x86_64__)
enum { RELOCATION_JUMP = R_X86_64_JUMP_SLOT, RELOCATION_DATA = R_X86_64_GLOB_DAT };
#elif defined(__aarch64__)
enum { RELOCATION_JUMP = R_AARCH64_JUMP_SLOT, RELOCATION_DATA = R_AARCH64_GLOB_DAT };
#else
#error "the agent knows the relocations of x86-64 and AArch64 only"
#endif

struct library {
    const char *wanted, *path;
    uintptr_t base, end, protected_start, protected_end;
    const Elf64_Dyn *dynamic;
};

struct rebinding {
    struct symbol symbol;
    void *replacement, *original;
};

static int match_library(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size;
    struct library *library = context;
    if (strncmp(basename(info->dlpi_name), library->wanted, strlen(library->wanted)) != 0) return 0;
    library->path = info->dlpi_name;
    library->base = info->dlpi_addr;
    uintptr_t page_mask = ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1);
    for (const Elf64_Phdr *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum; header++) {
        uintptr_t start = library->base + header->p_vaddr, end = start + header->p_memsz;
        if (header->p_type == PT_LOAD && end > library->end) library->end = end;
        if (header->p_type == PT_DYNAMIC) library->dynamic = (const Elf64_Dyn *)start;
        if (header->p_type != PT_GNU_RELRO) continue;
        /* The loader rounds both down, so the last part page stays writable. */
        library->protected_start = start & page_mask;
        library->protected_end = end & page_mask;
    }
    return 1;
}

static bool find_library(const char *name, struct library *library) {
    *library = (struct library){.wanted = name};
    return dl_iterate_phdr(match_library, library) && library->dynamic;
}

static uintptr_t dynamic_value(const struct library *library, Elf64_Sxword tag) {
    for (const Elf64_Dyn *entry = library->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag) return entry->d_un.d_val;
    return 0;
}

/* glibc relocates these entries in place, and musl does not. */
static const void *dynamic_address(const struct library *library, Elf64_Sxword tag) {
    uintptr_t value = dynamic_value(library, tag);
    return (const void *)(value && value < library->base ? value + library->base : value);
}

static bool are_releases_of_one_library(void *first, void *second) {
    Dl_info one, other;
    if (!dladdr(first, &one) || !dladdr(second, &other)) return false;
    const char *name = basename(one.dli_fname), *other_name = basename(other.dli_fname);
    size_t stem = strcspn(name, ".-");
    return stem == strcspn(other_name, ".-") && !strncmp(name, other_name, stem);
}

/* As the loader would: a preloaded library first, but never another release of one that this library links. */
static void *resolve(const struct library *library, const char *symbol) {
    void *handle = dlopen(library->path, RTLD_LAZY | RTLD_NOLOAD);
    void *global = dlsym(RTLD_DEFAULT, symbol), *linked = handle ? dlsym(handle, symbol) : NULL;
    if (handle) dlclose(handle);
    return !global || (linked && are_releases_of_one_library(global, linked)) ? linked : global;
}

static bool write_slot(const struct library *library, void **slot, void *value) {
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    void *page = (void *)((uintptr_t)slot & ~(page_size - 1));
    bool is_protected = (uintptr_t)slot >= library->protected_start && (uintptr_t)slot < library->protected_end;
    if (is_protected && mprotect(page, page_size, PROT_READ | PROT_WRITE)) return false;
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    if (is_protected) mprotect(page, page_size, PROT_READ);
    return true;
}

static bool redirect(const struct library *library, void **slot, const char *name, const struct rebinding *rebinding) {
    if (*slot == rebinding->replacement) return true;
    void *original;
    memcpy(&original, rebinding->original, sizeof original);
    if (!original) {
        /* A slot that points into the library may still hold the lazy stub, and calling that would overwrite ours. */
        bool is_bound = (uintptr_t)*slot < library->base || (uintptr_t)*slot >= library->end;
        if (!(original = is_bound ? *slot : resolve(library, name))) return false;
        memcpy(rebinding->original, &original, sizeof original);
    }
    return write_slot(library, slot, rebinding->replacement);
}

static bool name_matches(const char *name, const char *pattern) {
    if (!pattern) return false;
    if (*pattern != '*') return !strcmp(name, pattern);
    size_t length = strlen(name), ending = strlen(++pattern);
    return length >= ending && !strcmp(name + length - ending, pattern);
}

static int redirect_table(const struct library *library, const Elf64_Rela *table, size_t first, size_t bytes,
                          const struct rebinding *rebinding) {
    const Elf64_Sym *symbols = dynamic_address(library, DT_SYMTAB);
    const char *names = dynamic_address(library, DT_STRTAB);
    int count = 0;
    for (size_t i = first; table && i < bytes / sizeof *table; i++) {
        uint64_t type = ELF64_R_TYPE(table[i].r_info);
        if (type != RELOCATION_JUMP && type != RELOCATION_DATA) continue;
        const char *name = names + symbols[ELF64_R_SYM(table[i].r_info)].st_name;
        if (name_matches(name, rebinding->symbol.name) || name_matches(name, rebinding->symbol.other_name))
            count += redirect(library, (void **)(library->base + table[i].r_offset), name, rebinding);
    }
    return count;
}

bool rebind(struct symbol symbol, void *replacement, void *original) {
    struct library found;
    if (!find_library(symbol.library, &found)) return false;
    struct rebinding rebinding = {symbol, replacement, original};
    int count =
        redirect_table(&found, dynamic_address(&found, DT_JMPREL), 0, dynamic_value(&found, DT_PLTRELSZ), &rebinding);
    count += redirect_table(&found, dynamic_address(&found, DT_RELA), dynamic_value(&found, DT_RELACOUNT),
                            dynamic_value(&found, DT_RELASZ), &rebinding);
    return count > 0;
}

void *rebind_lookup(struct symbol symbol) {
    struct library found;
    if (!find_library(symbol.library, &found)) return NULL;
    void *function = resolve(&found, symbol.name);
    return function || !symbol.other_name ? function : resolve(&found, symbol.other_name);
}
