#include "view/page.h"

#include "base/base64.h"

/* Written by cmake/page.cmake. */
enum { HASH_BYTES = 32 };
extern const unsigned char tally_web_html[], tally_web_css[], tally_web_js[],
    tally_web_css_sha256[HASH_BYTES], tally_web_js_sha256[HASH_BYTES];

/* Trusted types with no policy make the browser refuse every way of turning text into markup. */
void tally_put_page_policy(tally_buffer *out, bool is_live) {
    tally_put_text(out, "default-src 'none'; style-src 'sha256-");
    tally_put_base64(out, tally_web_css_sha256, HASH_BYTES);
    tally_put_text(out, "'; script-src 'sha256-");
    tally_put_base64(out, tally_web_js_sha256, HASH_BYTES);
    tally_put_text(out,
                   is_live ? "'; connect-src 'self'; img-src 'self' data:" : "'; img-src data:");
    tally_put_text(out, "; base-uri 'none'; form-action 'none'; "
                        "require-trusted-types-for 'script'; trusted-types 'none'");
}

/* JSON has a < only inside strings, where an escape means the same and cannot end the element. */
static void put_answers(tally_buffer *out, const char *answers) {
    for (const char *bracket; (bracket = strchr(answers, '<')); answers = bracket + 1) {
        tally_put_bytes(out, answers, (size_t)(bracket - answers));
        tally_put_text(out, "\\u003c");
    }
    tally_put_text(out, answers);
}

/* Adds the HTML before `slot`, and moves past it. What fills a slot is never searched. */
static void put_until(tally_buffer *out, const char **html, const char *slot) {
    const char *found = strstr(*html, slot);
    tally_put_bytes(out, *html, (size_t)(found - *html));
    *html = found + strlen(slot);
}

void tally_put_page(tally_buffer *out, const char *answers) {
    const char *html = (const char *)tally_web_html;
    put_until(out, &html, "{{policy}}");
    tally_put_page_policy(out, !answers);
    put_until(out, &html, "{{style}}");
    tally_put_text(out, (const char *)tally_web_css);
    put_until(out, &html, "{{answers}}");
    put_answers(out, answers ? answers : "null");
    put_until(out, &html, "{{script}}");
    tally_put_text(out, (const char *)tally_web_js);
    tally_put_text(out, html);
}
