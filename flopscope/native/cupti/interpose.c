#include "interpose.h"

#include "common.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __aarch64__
enum { JUMP_SLOT = R_AARCH64_JUMP_SLOT, GLOB_DAT = R_AARCH64_GLOB_DAT };
#else
enum { JUMP_SLOT = R_X86_64_JUMP_SLOT, GLOB_DAT = R_X86_64_GLOB_DAT };
#endif
enum { MAX_SLOTS = 256 };

struct slot {
    char *library;
    Elf64_Addr base;
    void (**address)(void);
    const struct replacement *replacement;
    bool read_only;
};

struct search {
    const struct replacement *replacements;
    size_t replacement_count;
    struct slot slots[MAX_SLOTS];
    size_t count;
    unsigned long long loads;
};

struct object {
    const struct dl_phdr_info *info;
    const Elf64_Dyn *dynamic;
    /* The pages that the loader makes read-only after relocating them. */
    uintptr_t protected_start, protected_end;
};

static unsigned long long loads_seen;

/* A search holds a lock of the loader's that fork does not reset: a child forked meanwhile would
 * hang at its first dlopen. So fork waits for the search. */
static pthread_mutex_t searching = PTHREAD_MUTEX_INITIALIZER;

static void hold_searches(void) {
    pthread_mutex_lock(&searching);
}

static void allow_searches(void) {
    pthread_mutex_unlock(&searching);
}

__attribute__((constructor)) static void guard_forks(void) {
    pthread_atfork(hold_searches, allow_searches, allow_searches);
}

static uintptr_t page_of(uintptr_t address) {
    return address & -(uintptr_t)getpagesize();
}

static uintptr_t value_of(const struct object *object, Elf64_Sxword tag) {
    for (const Elf64_Dyn *entry = object->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The loader has added the base already, unless the dynamic section is read-only. */
static const void *address_of(const struct object *object, Elf64_Sxword tag) {
    uintptr_t value = value_of(object, tag), base = object->info->dlpi_addr;
    return (const void *)(value && value < base ? value + base : value);
}

static void search_table(struct search *search, const struct object *object, Elf64_Sxword table,
                         Elf64_Sxword size, size_t first) {
    const Elf64_Rela *relocations = address_of(object, table);
    const Elf64_Sym *symbols = address_of(object, DT_SYMTAB);
    const char *strings = address_of(object, DT_STRTAB);
    size_t count = relocations ? value_of(object, size) / sizeof *relocations : 0;
    for (size_t i = first; i < count; i++) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
        uint32_t type = ELF64_R_TYPE(relocations[i].r_info);
        /* A symbol with a value is defined here, or its stub stands for the function itself. */
        if ((type != JUMP_SLOT && type != GLOB_DAT) || symbol->st_value)
            continue;
        uintptr_t address = object->info->dlpi_addr + relocations[i].r_offset;
        for (size_t j = 0; j < search->replacement_count && search->count < MAX_SLOTS; j++)
            if (!strcmp(strings + symbol->st_name, search->replacements[j].name))
                search->slots[search->count++] = (struct slot){
                    strdup(object->info->dlpi_name), object->info->dlpi_addr,
                    (void (**)(void))address, &search->replacements[j],
                    address >= object->protected_start && address < object->protected_end};
    }
}

static int search_object(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    struct search *search = data;
    if ((search->loads = info->dlpi_adds) == loads_seen)
        return 1;
    struct object object = {.info = info};
    for (const Elf64_Phdr *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum;
         header++) {
        uintptr_t start = info->dlpi_addr + header->p_vaddr;
        if (header->p_type == PT_DYNAMIC)
            object.dynamic = (const Elf64_Dyn *)start;
        if (header->p_type == PT_GNU_RELRO) {
            object.protected_start = page_of(start);
            object.protected_end = page_of(start + header->p_memsz);
        }
    }
    if (object.dynamic) {
        search_table(search, &object, DT_JMPREL, DT_PLTRELSZ, 0);
        search_table(search, &object, DT_RELA, DT_RELASZ, value_of(&object, DT_RELACOUNT));
    }
    return 0;
}

static void patch(const struct slot *slot) {
    /* This waits for a library that another thread is still relocating, and keeps it loaded. */
    void *handle = dlopen(*slot->library ? slot->library : NULL, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle)
        return;
    struct link_map *map;
    dlinfo(handle, RTLD_DI_LINKMAP, &map);
    void *page = (void *)page_of((uintptr_t)slot->address);
    const struct replacement *replacement = slot->replacement;
    void *original = dlsym(RTLD_DEFAULT, replacement->name) ?: dlsym(handle, replacement->name);
    if (original && map->l_addr == slot->base && *slot->address != replacement->function &&
        !(slot->read_only && mprotect(page, 1, PROT_READ | PROT_WRITE))) {
        *replacement->original = original;
        *slot->address = replacement->function;
        if (slot->read_only)
            mprotect(page, 1, PROT_READ);
    }
    dlclose(handle);
}

void interpose(const struct replacement *replacements, size_t count) {
    struct search search = {.replacements = replacements, .replacement_count = count};
    hold_searches();
    dl_iterate_phdr(search_object, &search);
    allow_searches();
    loads_seen = search.loads;
    for (size_t i = 0; i < search.count; i++) {
        if (search.slots[i].library)
            patch(&search.slots[i]);
        free(search.slots[i].library);
    }
}
