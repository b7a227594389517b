#include "cache.h"

#include "control.h"
#include "debug.h"
#include "isa.h"
#include "mappings.h"
#include "rseq.h"

/* The cache is shared out by what an average block needs, as measured on CPython with NumPy. */
#define MARKS_PER_BLOCK 9
#define MIN_CACHE_BYTES (1 * MIB)
/* Under `ulimit -v`, the cache takes at most this share. */
#define ADDRESS_SPACE_SHARE 16
#define FEW_BLOCKS (8 * KIB)
#define CHECKS_PER_TRANSLATION 64
#define PREFETCHED_BLOCKS 16
#define PC_BUCKETS (64 * KIB)
#define PAGE_BUCKETS (4 * KIB)

/* Blocks, exits and their lists use index 0 for none. Block 0 is the permanent lookup code. */
struct block {
    uint64_t pc;
    /* Stands for the bounds of its mapping, if it has a `trusted_body`. */
    uint64_t scope;
    /* `entry` is 0 if no indirect branch has come here. */
    place_t start, entry, body, trusted_body;
    uint32_t first_mark;
    uint32_t next_by_pc, next_by_page, next_entry;
    uint32_t first_incoming;
    uint32_t checksum;
    uint16_t source_bytes;
    bool counts, valid;
};

uint8_t **lookup_table;
uint8_t *lookup_code;
uint32_t cache_generation;

static uint8_t *memory, *permanent_end, *lookup_miss;
/* Of the block that is being translated. */
static struct zone *current_zone;
static size_t memory_bytes;
static struct block *blocks;
static struct exit *exits;
static struct mark *marks;
static uint32_t block_capacity, block_count, exit_count, mark_count;
static uint32_t permanent_marks;
static uint32_t by_pc[PC_BUCKETS], by_page[PAGE_BUCKETS], by_slot[LOOKUP_SLOTS];

static uint32_t *pc_bucket(uint64_t pc) {
    return &by_pc[(pc ^ pc >> 16) % PC_BUCKETS];
}

static uint32_t *page_bucket(uint64_t pc) {
    return &by_page[pc / SMALLEST_PAGE % PAGE_BUCKETS];
}

static uint8_t *stub_in(const struct zone *zone, uint32_t exit) {
    return zone->stubs + exit * ISA_EXIT_STUB_BYTES;
}

static uint8_t *stub_of(uint32_t exit) {
    return stub_in(zone_of(exits[exit].branch), exit);
}

static void empty_lookup_table(void) {
    for (size_t slot = 0; slot < LOOKUP_SLOTS; slot++)
        PUBLISH(lookup_table[slot], lookup_miss);
}

static void start_afresh(void) {
    FOR_EACH_ZONE (zone) {
        zone->cursor = zone->start;
        zone->literal_count = zone->block_count = 0;
    }
    zones->cursor = permanent_end;
    zones->block_count = 1;
    mark_count = permanent_marks;
    block_count = exit_count = 1;
}

bool cache_create(void) {
    size_t allowance = address_space_limit() / ADDRESS_SPACE_SHARE;
    size_t budget = MIN(MIN(session->cache_bytes, allowance), ISA_MAX_CACHE_BYTES);
    size_t data_share =
        sizeof *blocks + EXITS_PER_BLOCK * sizeof *exits + MARKS_PER_BLOCK * sizeof *marks;
    block_capacity = MAX(budget, MIN_CACHE_BYTES) / (zone_bytes_per_block() + data_share);
    memory_bytes = ROUND_UP(block_capacity * data_share, LARGEST_PAGE);

    memory = reserve_memory(memory_bytes);
    lookup_table = isa_map_lookup_table(LOOKUP_SLOTS * sizeof *lookup_table);
    if (!memory || !lookup_table || !zones_create(block_capacity, allowance - budget)) {
        cache_destroy();
        return false;
    }
    blocks = (struct block *)memory;
    exits = (struct exit *)(blocks + block_capacity);
    marks = (struct mark *)(exits + block_capacity * EXITS_PER_BLOCK);

    struct translation lookup = {.start = zones->start, .cursor = zones->start};
    DEBUG_ONLY(debug_begin_block(&lookup));
    isa_translate_lookup(&lookup);
    DEBUG_ONLY(debug_end_block(marks, mark_count));
    lookup_code = lookup.body;
    lookup_miss = lookup.entry;
    permanent_end = lookup.cursor;
    permanent_marks = mark_count;
    empty_lookup_table();
    start_afresh();
    return true;
}

void cache_destroy(void) {
    rseq_forget_sequences();
    if (memory)
        sys(munmap, memory, memory_bytes);
    if (lookup_table)
        sys(munmap, lookup_table, LOOKUP_SLOTS * sizeof *lookup_table);
    zones_destroy();
    memory = NULL;
    lookup_table = NULL;
    /* Their names are in a record that the next count will not have. */
    mappings_discard();
    memory_bytes = block_count = exit_count = mark_count = 0;
    memset(by_pc, 0, sizeof by_pc);
    memset(by_page, 0, sizeof by_page);
    memset(by_slot, 0, sizeof by_slot);
}

bool cache_overlaps(uint64_t start, uint64_t end) {
    return memory &&
           ((start < (uint64_t)memory + memory_bytes && end > (uint64_t)memory) ||
            zones_overlap(start, end) ||
            (start < (uint64_t)(lookup_table + LOOKUP_SLOTS) && end > (uint64_t)lookup_table));
}

static struct block *find_block(uint64_t pc) {
    for (uint32_t *link = pc_bucket(pc); *link;) {
        struct block *block = &blocks[*link];
        if (!block->valid)
            *link = block->next_by_pc;
        else if (block->pc == pc)
            return block;
        else
            link = &block->next_by_pc;
    }
    return NULL;
}

static const struct block *block_at(place_t place) {
    const struct zone *zone = zone_of(place);
    uint32_t low = 0, high = LOAD(zone->block_count);
    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;
        if (blocks[zone->blocks[middle]].start <= place)
            low = middle;
        else
            high = middle;
    }
    return &blocks[zone->blocks[low]];
}

static bool has_room_for_exits(void) {
    return exit_count + BLOCK_MAX_EXITS <= block_capacity * EXITS_PER_BLOCK;
}

/* A direct branch cannot reach another zone. It goes by the stub of a spare exit, which jumps on.
 */
static uint8_t *add_bridge(const struct exit *exit, const uint8_t *code) {
    uint32_t index = exit_count;
    exits[index] = *exit;
    isa_write_bridge(stub_of(index), code);
    PUBLISH(exit_count, index + 1);
    return stub_of(index);
}

void cache_link(uint32_t index) {
    struct exit *exit = &exits[index];
    struct block *target = find_block(exit->target);
    uint8_t *branch = address_of(exit->branch);
    /* Two threads can take one exit before either has linked it. */
    if (!target || exit->kind >= EXIT_CODE_CHANGED || isa_branch_target(branch) != stub_of(index))
        return;
    ASSERT(index && index < exit_count);
    bool trusted = exit->kind == EXIT_TRUSTING && target->scope &&
                   target->scope == block_at(exit->branch)->scope;
    uint8_t *code = address_of(trusted ? target->trusted_body : target->body);
    if (ISA_WANTS_NEAR_ZONES && zone_of(target->body) != zone_of(exit->branch)) {
        if (!has_room_for_exits())
            return;
        code = add_bridge(exit, code);
    }
    LOG("link", (uint64_t)branch, exit->target);
    exit->next_incoming = target->first_incoming;
    PUBLISH(target->first_incoming, index);
    isa_patch_branch(branch, code);
}

static void unlink_incoming(struct block *block) {
    for (uint32_t index = block->first_incoming; index; index = exits[index].next_incoming)
        isa_patch_branch(address_of(exits[index].branch), stub_of(index));
    block->first_incoming = 0;
}

static uint8_t *entry_or_miss(uint32_t index) {
    return index ? address_of(blocks[index].entry) : lookup_miss;
}

/* The link that leads to the block in its chain, or the chain's last, which is 0. *before is the
 * block that holds it. */
static uint32_t *link_in_lookup(const struct block *block, struct block **before) {
    uint32_t *link = &by_slot[isa_lookup_slot(block->pc)];
    for (*before = NULL; *link && &blocks[*link] != block; link = &(*before)->next_entry)
        *before = &blocks[*link];
    return link;
}

static void chain_after(const struct block *before, uint64_t pc, uint32_t next) {
    if (before)
        isa_chain_entry(address_of(before->entry), entry_or_miss(next));
    else
        PUBLISH(lookup_table[isa_lookup_slot(pc)], entry_or_miss(next));
}

/* Last in its chain, unless it is there already. An interpreter's loop is among the first code to
 * run, and should not have to pass all that the program has run once since. */
static void add_to_lookup(struct block *block) {
    ASSERT(block->valid && block->entry);
    struct block *before;
    uint32_t *link = link_in_lookup(block, &before);
    if (*link)
        return;
    block->next_entry = 0;
    isa_chain_entry(address_of(block->entry), lookup_miss);
    *link = block - blocks;
    chain_after(before, block->pc, *link);
}

static void remove_from_lookup(struct block *block) {
    struct block *before;
    uint32_t *link = block->entry ? link_in_lookup(block, &before) : NULL;
    if (!link || !*link)
        return;
    *link = block->next_entry;
    chain_after(before, block->pc, *link);
}

static void invalidate_block(struct block *block) {
    LOG("invalidate", block->pc);
    block->valid = false;
    unlink_incoming(block);
    remove_from_lookup(block);
}

void cache_withhold(uint64_t pc) {
    struct block *block = find_block(pc);
    if (block)
        remove_from_lookup(block);
}

void cache_withhold_all(void) {
    for (struct block *block = blocks + 1; block < blocks + block_count; block++)
        if (block->valid)
            remove_from_lookup(block);
}

void cache_unlink_all(void) {
    for (uint32_t index = 1; index < block_count; index++)
        unlink_incoming(&blocks[index]);
    empty_lookup_table();
    memset(by_slot, 0, sizeof by_slot);
}

void cache_invalidate(uint64_t start, uint64_t end) {
    if (!memory)
        return;
    /* Blocks are listed by the page that they start in, and may reach into the next. */
    uint64_t page = ROUND_DOWN(start - MIN(start, BLOCK_MAX_SOURCE_BYTES), SMALLEST_PAGE);
    for (size_t seen = 0; page < end && seen < PAGE_BUCKETS; page += SMALLEST_PAGE, seen++) {
        for (uint32_t *link = page_bucket(page); *link;) {
            struct block *block = &blocks[*link];
            if (block->valid && block->pc < end && block->pc + block->source_bytes > start)
                invalidate_block(block);
            if (block->valid)
                link = &block->next_by_page;
            else
                *link = block->next_by_page;
        }
    }
}

void cache_invalidate_blocks_at(uint64_t pc) {
    for (struct block *block; (block = find_block(pc));)
        invalidate_block(block);
}

void cache_invalidate_counting_blocks(void) {
    for (uint32_t index = 1; index < block_count; index++)
        if (blocks[index].valid && blocks[index].counts)
            invalidate_block(&blocks[index]);
}

static uint32_t checksum_of(const struct block *block) {
    const uint64_t odd_multiplier = 0x9e3779b97f4a7c15;
    const uint8_t *code = (const uint8_t *)block->pc, *end = code + block->source_bytes;
    uint64_t sum = 0, word;
    for (; code + sizeof word <= end; code += sizeof word) {
        __builtin_memcpy(&word, code, sizeof word);
        sum = (sum ^ sum >> 32 ^ word) * odd_multiplier;
    }
    for (word = 0; code < end; code++)
        word = word << 8 | *code;
    return (sum ^ sum >> 32 ^ word) * odd_multiplier >> 32;
}

bool cache_has_room(const struct zone *zone) {
    return block_count < block_capacity && zone->cursor + BLOCK_MAX_CODE_BYTES <= zone->stubs &&
           zone->literal_count + BLOCK_MAX_LITERALS <= block_capacity * LITERALS_PER_BLOCK &&
           has_room_for_exits() && mark_count + BLOCK_MAX_MARKS <= block_capacity * MARKS_PER_BLOCK;
}

void cache_flush(void) {
    cache_unlink_all();
    control_await_empty_cache();
    LOG("flush", cache_generation, block_count);
    rseq_forget_sequences();
    memset(by_pc, 0, sizeof by_pc);
    memset(by_page, 0, sizeof by_page);
    start_afresh();
    cache_generation++;
}

void cache_invalidate_changed_blocks(void) {
    /* Most of a large cache may never run again. Once checking it has cost as much as translating
     * it anew would, it is dropped. */
    static uint32_t checks;
    if (block_count > FEW_BLOCKS && ++checks % CHECKS_PER_TRANSLATION == 0)
        cache_flush();
    for (uint32_t index = 1; index < block_count; index++) {
        __builtin_prefetch((void *)blocks[MIN(index + PREFETCHED_BLOCKS, block_count - 1)].pc);
        if (blocks[index].valid && blocks[index].checksum != checksum_of(&blocks[index]))
            invalidate_block(&blocks[index]);
    }
}

/* cache_has_room relies on these limits, and cache_mark_at on marks that rise from 0 to a sentinel.
 */
static void assert_well_formed(const struct translation *block, uint32_t first_exit,
                               uint32_t first_mark) {
    const uint8_t *cursor = block->zone->cursor;
    ASSERT(cursor <= block->start && block->start <= block->body && block->body < block->cursor);
    ASSERT((size_t)(block->cursor - cursor) <= BLOCK_MAX_CODE_BYTES);
    ASSERT(block->pc < block->source_end && block->source_end <= block->limit);
    ASSERT(block->wants_entry == (block->entry != NULL));
    ASSERT(exit_count - first_exit <= BLOCK_MAX_EXITS);
    ASSERT(mark_count - first_mark <= BLOCK_MAX_MARKS);
    ASSERT(block->zone->literal_count <= block_capacity * LITERALS_PER_BLOCK);
    ASSERT(marks[first_mark].at == 0 && marks[mark_count - 1].at == block->cursor - block->start);
    for (const struct mark *mark = marks + first_mark; mark < marks + mark_count - 1; mark++) {
        ASSERT(mark->at <= mark[1].at);
        ASSERT(mark->site == NO_SITE ? !mark->owed : mark->site < image->site_count);
    }
    for (uint32_t exit = first_exit; exit < exit_count; exit++)
        ASSERT(isa_branch_target(address_of(exits[exit].branch)) == stub_of(exit));
    if (block->successor)
        ASSERT(exit_count > first_exit && exits[exit_count - 1].target == block->successor);
}

/* 0 for a block that no store was kept out of: one that reaches into the next mapping. */
static uint64_t scope_of(const struct translation *block) {
    enum { PAGE_NUMBER_BITS = 36 };
    uint64_t pages = (block->mapping->end - block->mapping->start) / SMALLEST_PAGE;
    bool trusts = block->trusted_body && block->source_end <= block->mapping->end;
    return trusts ? pages << PAGE_NUMBER_BITS | block->mapping->start / SMALLEST_PAGE : 0;
}

bool cache_translate(struct translation *translation) {
    translation->number = block_count;
    uint32_t first_exit = exit_count, first_mark = mark_count;
    struct zone *zone = current_zone = translation->zone;
    ASSERT(cache_has_room(zone));
    if (translation->wants_entry) {
        __builtin_prefetch(&by_slot[isa_lookup_slot(translation->pc)]);
        __builtin_prefetch(&lookup_table[isa_lookup_slot(translation->pc)]);
    }
    DEBUG_ONLY(debug_begin_block(translation));
    isa_translate(translation);
    DEBUG_ONLY(debug_end_block(marks + first_mark, mark_count - first_mark));
    if (!translation->body) {
        exit_count = first_exit;
        mark_count = first_mark;
        return false;
    }
    DEBUG_ONLY(assert_well_formed(translation, first_exit, first_mark));
    uint32_t index = block_count;
    struct block *block = &blocks[index];
    *block = (struct block){
        .pc = translation->pc,
        .start = place_in(zone, translation->start),
        .entry = translation->entry ? place_in(zone, translation->entry) : 0,
        .body = place_in(zone, translation->body),
        .trusted_body = translation->trusted_body ? place_in(zone, translation->trusted_body) : 0,
        .scope = scope_of(translation),
        .first_mark = first_mark,
        .next_by_pc = *pc_bucket(translation->pc),
        .next_by_page = *page_bucket(translation->pc),
        .source_bytes = translation->source_end - translation->pc,
        .counts = translation->counts,
        .valid = true,
    };
    block->checksum = checksum_of(block);
    if (!translation->mapping->used)
        mappings_note_used(block->pc);
    if (translation->source_end > translation->mapping->end)
        mappings_note_used(translation->mapping->end);
    *pc_bucket(block->pc) = *page_bucket(block->pc) = index;
    zone->cursor = translation->cursor;
    zone->blocks[zone->block_count] = index;
    PUBLISH(zone->block_count, zone->block_count + 1);
    PUBLISH(block_count, index + 1);
    if (block->entry)
        add_to_lookup(block);
    translation->last_exit = exit_count - 1;
    for (uint32_t exit = first_exit; exit <= translation->last_exit; exit++)
        cache_link(exit);
    return true;
}

uint8_t *cache_find(uint64_t pc, bool by_lookup) {
    /* Or an exit that needs a bridge would stay unlinked for good. */
    if (!has_room_for_exits())
        cache_flush();
    struct block *block = find_block(pc);
    if (block && by_lookup && block->entry)
        add_to_lookup(block);
    /* An entry has to sit just before its body, so a block that lacks one is translated again. */
    return block && (block->entry || !by_lookup) ? address_of(block->body) : NULL;
}

bool cache_has_block_at(uint64_t pc) {
    return find_block(pc);
}

bool cache_has_read_page_of(uint64_t pc) {
    const struct block *newest = &blocks[*page_bucket(pc)];
    return newest->valid && newest->pc / SMALLEST_PAGE == pc / SMALLEST_PAGE;
}

const struct exit *cache_exit_by_index(uint32_t index) {
    ASSERT(index && index < LOAD(exit_count));
    return &exits[index];
}

const struct exit *cache_exit_at(uint64_t address) {
    const struct zone *zone = zone_holding(address);
    if (!zone)
        return NULL;
    uint64_t index = (address - (uint64_t)zone->stubs) / ISA_EXIT_STUB_BYTES;
    return index < LOAD(exit_count) ? &exits[index] : NULL;
}

bool cache_mark_at(uint64_t address, struct mark *mark) {
    const struct zone *zone = zone_holding(address);
    if (!zone || address >= (uint64_t)zone->stubs)
        return false;
    place_t place = place_in(zone, (const uint8_t *)address);
    const struct block *block = block_at(place);
    uint32_t offset = place - block->start;
    /* A block's last mark is a sentinel at its end. */
    const struct mark *found = &marks[block->first_mark];
    while (found[1].at <= offset)
        found++;
    ASSERT(found + 1 < marks + LOAD(mark_count));
    *mark = *found;
    if (found->flags & MARK_COPY)
        mark->pc += offset - found->at;
    return true;
}

void cache_add_mark(const struct translation *translation, struct mark mark) {
    mark.at = translation->cursor - translation->start;
    /* A mark that covers no code is replaced. Only a block's first mark is at 0. */
    if (mark.at && marks[mark_count - 1].at == mark.at)
        mark_count--;
    marks[mark_count++] = mark;
}

void cache_add_exit(uint64_t target, uint8_t *branch, enum exit_kind kind) {
    uint32_t index = exit_count;
    uint8_t *stub = stub_in(current_zone, index);
    __builtin_prefetch(pc_bucket(target));
    exits[index] =
        (struct exit){.target = target, .branch = place_in(current_zone, branch), .kind = kind};
    isa_write_exit_stub(stub, index);
    isa_patch_branch(branch, stub);
    PUBLISH(exit_count, index + 1);
}

uint64_t *cache_add_literal(uint64_t value) {
    uint64_t *literal = &current_zone->literals[current_zone->literal_count++];
    *literal = value;
    return literal;
}
