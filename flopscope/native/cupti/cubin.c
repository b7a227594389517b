#include "cubin.h"

#include "polling.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* From this ELF ABI on, the architecture is in the flags' second byte. */
    SECOND_BYTE_ABI = 8,
    ENTRY_POINT = 0x10,
};

/* What a section of code holds. */
struct function {
    struct code code;
    unsigned kinds;
    struct polling polling;
};

struct module {
    const char *bytes;
    size_t size;
    const Elf64_Shdr *sections;
    size_t section_count;
    unsigned architecture;
    const Elf64_Sym *symbols;
    size_t symbol_count;
    /* By section. */
    struct function *functions;
};

/* Null unless the file has all of it. */
static const void *part(const struct module *module, uint64_t offset, uint64_t size) {
    return offset <= module->size && size <= module->size - offset ? module->bytes + offset : NULL;
}

static const void *contents(const struct module *module, size_t index) {
    const Elf64_Shdr *section = &module->sections[index];
    return index < module->section_count ? part(module, section->sh_offset, section->sh_size)
                                         : NULL;
}

static struct function read_section(const struct module *module, size_t index) {
    struct code code = {contents(module, index), 0, module->architecture};
    if (!code.bytes || module->sections[index].sh_type != SHT_PROGBITS)
        return (struct function){.kinds = UNKNOWN_KINDS};
    code.count = (int64_t)(module->sections[index].sh_size / INSTRUCTION_BYTES);
    return (struct function){.code = code, .kinds = sass_kinds(&code)};
}

static unsigned kinds_with_calls(const struct function *function, unsigned callable) {
    return function->kinds | (function->kinds & CALLS_OUT ? callable : 0);
}

/* Null for a symbol that is no function, or a subroutine inside one. */
static struct function *function_of(const struct module *module, size_t number) {
    const Elf64_Sym *symbol = &module->symbols[number];
    return number < module->symbol_count && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
                   !symbol->st_value && symbol->st_shndx != SHN_UNDEF &&
                   symbol->st_shndx < module->section_count
               ? &module->functions[symbol->st_shndx]
               : NULL;
}

/* True if the caller turns out to do more. */
static bool add_call(struct polling *caller, struct polling callee) {
    struct polling before = *caller;
    /* Without a loop, it may still be repeated by recursion. */
    caller->kinds |= callee.kinds | (callee.if_repeated & (caller->calls_in_loop ? ~0u : MAY_WAIT));
    caller->if_repeated |= callee.if_repeated;
    return caller->kinds != before.kinds || caller->if_repeated != before.if_repeated;
}

/* Code calls the functions that its relocations name. Those that data names are `pointed_to`. */
static bool add_calls(const struct module *module, size_t index, struct polling *pointed_to) {
    const Elf64_Shdr *table = &module->sections[index];
    const char *entries = contents(module, index);
    size_t size = table->sh_type == SHT_REL ? sizeof(Elf64_Rel) : sizeof(Elf64_Rela);
    if ((table->sh_type != SHT_REL && table->sh_type != SHT_RELA) || !entries ||
        table->sh_info >= module->section_count)
        return false;
    uint64_t flags = module->sections[table->sh_info].sh_flags;
    struct polling *caller =
        flags & SHF_EXECINSTR ? &module->functions[table->sh_info].polling : pointed_to;
    bool changed = false;
    for (size_t i = 0; flags & SHF_ALLOC && i < table->sh_size / size; i++) {
        Elf64_Rel entry;
        memcpy(&entry, entries + i * size, sizeof entry);
        const struct function *callee = function_of(module, ELF64_R_SYM(entry.r_info));
        /* A function names itself for the addresses that its calls return to. */
        if (callee && &callee->polling != caller)
            changed |= add_call(caller, callee->polling);
    }
    return changed;
}

/* This follows the calls, since a kernel that is taken to poll loses its exact count. */
static void find_polling(const struct module *module, unsigned callable) {
    for (size_t i = 0; i < module->section_count; i++)
        if (kinds_with_calls(&module->functions[i], callable) & SEES_OTHERS)
            module->functions[i].polling = polling_of(&module->functions[i].code);
    /* Code can take a function's address too, so any may be behind a pointer. */
    struct polling pointed_to = {.kinds = MAY_WAIT};
    for (bool changed = callable & SEES_OTHERS; changed;) {
        changed = false;
        for (size_t i = 0; i < module->section_count; i++) {
            changed |= add_calls(module, i, &pointed_to);
            if (module->functions[i].kinds & CALLS_POINTER)
                changed |= add_call(&module->functions[i].polling, pointed_to);
        }
    }
}

static bool is_launcher(const char *name) {
    static const char *const prefixes[] = {"__cudaCDP2LaunchDevice", "cudaLaunchDevice"};
    for (size_t i = 0; i < COUNT(prefixes); i++)
        if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
            return true;
    return false;
}

static void read_symbols(struct module *module, size_t index,
                         void (*found)(const char *, unsigned)) {
    const Elf64_Shdr *table = &module->sections[index];
    const Elf64_Sym *symbols = module->symbols = contents(module, index);
    const char *names = contents(module, table->sh_link);
    size_t names_size = names ? module->sections[table->sh_link].sh_size : 0;
    if (!symbols || !names_size || names[names_size - 1])
        return;
    module->symbol_count = table->sh_size / sizeof *symbols;
    /* A call through a pointer can reach any function that is no kernel. */
    unsigned callable = 0;
    /* With dynamic parallelism it can reach the kernels too. */
    for (size_t i = 0; i < module->symbol_count; i++)
        if (symbols[i].st_name < names_size && is_launcher(names + symbols[i].st_name))
            callable = LAUNCHES;
    for (size_t i = 0; i < module->symbol_count; i++) {
        struct function *function = function_of(module, i);
        if (function)
            *function = read_section(module, symbols[i].st_shndx);
        if (function && (callable & LAUNCHES || !(symbols[i].st_other & ENTRY_POINT)))
            callable |= function->kinds;
    }
    find_polling(module, callable);
    for (size_t i = 0; i < module->symbol_count; i++) {
        const struct function *kernel = function_of(module, i);
        if (kernel && symbols[i].st_other & ENTRY_POINT && symbols[i].st_name < names_size)
            found(names + symbols[i].st_name,
                  (kinds_with_calls(kernel, callable) | kernel->polling.kinds) &
                      ~(CALLS_OUT | CALLS_POINTER | SEES_OTHERS));
    }
}

void cubin_read(const void *bytes, size_t size, void (*found)(const char *name, unsigned kinds)) {
    struct module module = {.bytes = bytes, .size = bytes ? size : 0};
    const Elf64_Ehdr *header = part(&module, 0, sizeof *header);
    if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) || header->e_machine != EM_CUDA)
        return;
    bool in_second_byte = header->e_ident[EI_ABIVERSION] >= SECOND_BYTE_ABI;
    module.architecture = (uint8_t)(header->e_flags >> (in_second_byte ? 8 : 0));
    module.section_count = header->e_shnum;
    module.sections = part(&module, header->e_shoff, header->e_shnum * sizeof *module.sections);
    if (!module.sections || module.architecture < OLDEST_ARCHITECTURE)
        return;
    module.functions = calloc(module.section_count, sizeof *module.functions);
    for (size_t i = 0; module.functions && i < module.section_count; i++)
        if (module.sections[i].sh_type == SHT_SYMTAB)
            read_symbols(&module, i, found);
    free(module.functions);
}
