#include <errno.h>
#include <unistd.h>

#include "commands/commands.h"
#include "files/handover.h"
#include "view/text/phrases.h"

static int serve(const arguments *given) {
    const char *root = given->operands.count ? given->operands.items[0] : ".";
    const char *host = option_text(given, "host");
    const strings *allowed = option_values(given, "allow-host");
    int64_t port = option_count(given, "port", -1, 0, UINT16_MAX);
    if (access(root, R_OK) != 0)
        fail("cannot open %s: %s", root, strerror(errno));
    if (host && !*host)
        fail("--host takes an address, such as 0.0.0.0 for all of this machine's");
    static strings words;
    strings_add(&words, root);
    strings_add(&words, host ? host : "127.0.0.1");
    strings_add(&words, port < 0 ? "" : tally_exact(tally_int(port)).text);
    for (size_t index = 0; index < allowed->count; index++)
        strings_add(&words, allowed->items[index]);
    hand_over("serve", "serve", &words);
}

const command SERVE_COMMAND = {
    .name = "serve",
    .operands = "[ROOT]",
    .summary = "Serve a live page of the runs under a folder",
    .details = "It prints the page's address, and serves until Ctrl-C. Whoever has the token in\n"
               "that address can see the runs.\n",
    .examples = "  steptally serve runs\n"
                "  steptally serve runs --port 9000 --allow-host hub.example.org\n",
    .options = {{"port", 'p', "N", "8610 if that is free, unless given; 0 takes any free one"},
                {"host", 0, "ADDRESS", "Listen here, and not on 127.0.0.1"},
                {"allow-host", 0, "NAME",
                 "Also answer to this name, such as a proxy's; repeatable"}},
    .run = serve};
