/* The evaluator, which is the same for every model. The model is the tables after the types.

   Strings become codes, values and tokens. A list of steps turns those and the numbers into bins,
   and the trees read the bins. Strings are read as streams, so none is too long. */

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "NaN stands for a missing value, so compile this file without -ffast-math."
#endif

/* Entries of a table, from `first` to before `end`. */
typedef struct {
  int32_t first, end;
} Range;

/* How one entry of `strings` is read. A dictionary is a range of the sorted `word_` tables. */
typedef struct {
  int32_t has_code, has_value, has_length;
  int32_t is_exact;       /* whether only the very spelling of a level matches it */
  int32_t is_ordinal;     /* whether its value is its code */
  int32_t is_date;
  int32_t decimal_mark;
  int32_t null_code, missing_code, other_code; /* of NULL, a word for missing, and a new level */
  int32_t first_value;    /* in `level_values` */
  Range levels;           /* a dictionary of codes */
  Range respelled;        /* the same, by the plain spelling of levels that have another */
  Range missing_values;   /* a dictionary of the lower-case words that are no level or value */
  Range missing_texts;    /* and of those that are no text */
  Range by_number, by_instant; /* in `key_values`: the levels that spell a number or a date */
} StringColumn;

/* Where a numeric step finds its value. */
enum { FROM_NUMBER, FROM_VALUE, FROM_LENGTH };
enum { WHOLE, MONTH, DAY, WEEKDAY, HOUR };
typedef struct {
  int32_t source, place, calendar_part;
  Range missing; /* in `missing_numbers` */
} NumericInput;

/* A text or a vector, whose terms are summed with the weights of each of its projections. */
typedef struct {
  int32_t is_text, place;
  Range projections;         /* in `projection_starts` */
  Range tokens;              /* of a text: a dictionary of terms */
  Range separators, singles; /* of a text, in `character_bounds` */
  Range parts;               /* of a vector, in `part_centres` and `part_spreads` */
} TermInput;

/* A step writes the bin of slot `out`, or else the row's entry in table `out`. A row that has no
   entry gets the table's size. The operands are
     NUMERIC       a: numeric input; b: row of borders
     ROTATED       a, b: slots; c: row of borders; d: first of two rows of coordinates
     PROJECTION    a: projection; b: row of borders
     LOOKUP        a: table; b: start in `entry_bins`
     CATEGORY      a: string
     BY_ENTRY      a: parent table; b: factor's table; c, d: starts in `entry_ranges`, `entry_codes`
     BY_BIN        the same, with b the factor's slot
     BY_KNOWN_BIN  the same, with a missing value in the lowest bin */
typedef struct {
  int32_t operation, out, a, b, c, d;
} Step;

/* TABLES */

const int stem_n_numbers = STEM_N_NUMBERS;
const int stem_n_strings = STEM_N_STRINGS;
const int stem_n_outputs = STEM_N_OUTPUTS;

enum { N_OUTPUTS = STEM_N_OUTPUTS, UNSEEN = -1, NONE = -2 };

/* Declare `found`: the first place in a range at which `is_before`, an expression of `probe`, is
   false. It must be true for the places before that one, and only for those. */
#define SEARCH(found, first, end, is_before)         \
  int32_t found = (first);                           \
  for (int32_t left = (end) - found; left > 0;) {    \
    int32_t probe = found + left / 2;                \
    found += (is_before) * (left - left / 2);        \
    left /= 2;                                       \
  }

/* ---- Characters. The `unicode_` tables hold only what can matter to this model. ---- */

enum { NO_CHARACTER = 0x110000 }; /* a byte that is not UTF-8 */

/* What is left to read of a string. */
typedef struct {
  const unsigned char *at, *end;
} Text;

static Text text_of(const char *string) {
  Text text;
  text.at = (const unsigned char *)string;
  text.end = text.at + strlen(string);
  return text;
}

/* Read one code point, or return NONE at the end. */
static int32_t next_character(Text *text) {
  static const int32_t least[] = {0, 0x80, 0x800, 0x10000};
  if (text->at == text->end) return NONE;
  int32_t c = *text->at++;
  if (c < 0x80) return c;
  int n_more = c >= 0xF0 ? 3 : c >= 0xE0 ? 2 : 1;
  if (c < 0xC0 || c > 0xF4 || text->end - text->at < n_more) return NO_CHARACTER;
  c &= 0x3F >> n_more;
  for (int i = 0; i < n_more; i++) {
    if ((text->at[i] & 0xC0) != 0x80) return NO_CHARACTER;
    c = c << 6 | (text->at[i] & 0x3F);
  }
  int is_nul = c == 0 && n_more == 1;
  if ((c < least[n_more] && !is_nul) || c >= NO_CHARACTER) return NO_CHARACTER;
  text->at += n_more;
  return c;
}

/* Return the place of a character in one of the maps that share `unicode_keys`, or NONE. */
static int32_t place_in(Range map, int32_t c) {
  if (map.first == map.end || c < unicode_keys[map.first]) return NONE;
  SEARCH(place, map.first, map.end, unicode_keys[probe] < c)
  return place < map.end && unicode_keys[place] == c ? place : NONE;
}

/* Return the range of `unicode_values` that a map has for a character. It is empty if none. */
static Range mapped(Range map, int32_t c) {
  int32_t place = place_in(map, c);
  Range values = {0, 0};
  if (place != NONE) {
    values.first = unicode_starts[place];
    values.end = unicode_starts[place + 1];
  }
  return values;
}

static int32_t mapped_value(Range map, int32_t c, int32_t otherwise) {
  int32_t place = place_in(map, c);
  return place == NONE ? otherwise : unicode_values[unicode_starts[place]];
}

/* Tell whether a character is in a set, given by the ascending bounds at which that changes. */
static int is_among(Range bounds, int32_t c) {
  SEARCH(place, bounds.first, bounds.end, character_bounds[probe] <= c)
  return (place - bounds.first) % 2;
}

static Text stripped(Text text) {
  Text rest = text, inner = {text.end, text.end};
  for (const unsigned char *start = rest.at; start < rest.end; start = rest.at) {
    if (is_among(white_space, next_character(&rest))) continue;
    if (inner.at == text.end) inner.at = start;
    inner.end = rest.at;
  }
  return inner;
}

/* Receives the characters of a stream, one at a time. */
typedef void Sink(void *state, int32_t c);

/* Pass on what a map of case makes of a character. */
static void change_case(Range map, int32_t c, Sink *sink, void *state) {
  if (c < 0x80) {
    sink(state, c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
    return;
  }
  Range changed = mapped(map, c);
  if (changed.first == changed.end) sink(state, c);
  for (int32_t i = changed.first; i < changed.end; i++) sink(state, unicode_values[i]);
}

/* ---- Normalisation, as in Unicode's annex 15. Hangul syllables are left whole. ---- */

/* A text that is read in decomposed form. A copy goes on from the same place. */
typedef struct {
  Text text;
  int is_compatible; /* NFKC and not NFC */
  Range pending;     /* in `unicode_values` */
} Decomposed;

/* Also reads a no-break space as a space, and a carriage return with a line feed as the latter. */
static int32_t next_decomposed(Decomposed *source) {
  if (source->pending.first == source->pending.end) {
    Text *text = &source->text;
    int32_t c = next_character(text);
    if (c == '\r' && text->at < text->end && *text->at == '\n') return *text->at++;
    if (c <= 0xA0) return c == 0xA0 ? ' ' : c;
    if (source->is_compatible) source->pending = mapped(compatible_parts, c);
    if (source->pending.first == source->pending.end) source->pending = mapped(canonical_parts, c);
    if (source->pending.first == source->pending.end) return c;
  }
  return unicode_values[source->pending.first++];
}

static int32_t combining_class(int32_t c) { return mapped_value(combining_classes, c, 0); }

/* Return the character that two compose, or NONE. */
static int32_t composed(int32_t first, int32_t second) {
  if (first >= 0x1100 && first <= 0x1112 && second >= 0x1161 && second <= 0x1175) {
    return 0xAC00 + ((first - 0x1100) * 21 + second - 0x1161) * 28;
  }
  int is_open_syllable = first >= 0xAC00 && first <= 0xD7A3 && (first - 0xAC00) % 28 == 0;
  if (is_open_syllable && second >= 0x11A8 && second <= 0x11C2) return first + second - 0x11A7;
  Range pairs = mapped(compositions, second); /* of a first character and the result */
  for (int32_t i = pairs.first; i < pairs.end; i += 2) {
    if (unicode_values[i] == first) return unicode_values[i + 1];
  }
  return NONE;
}

/* Read a run of combining marks, and compose those that can be into `*base`. Pass the others to
   `sink` if there is one, and tell whether there are any. The run is read once for each class in
   it, which sorts it with no buffer. */
static int read_marks(Decomposed *source, int32_t *base, Sink *sink, void *state) {
  const Decomposed start = *source;
  int any_left = 0;
  for (int32_t current = 0, next; current < 256; current = next) {
    int is_blocked = 0;
    Decomposed ahead = *source = start;
    next = 256;
    for (int32_t c, its; (its = combining_class(c = next_decomposed(&ahead))) != 0;) {
      *source = ahead;
      if (its > current && its < next) next = its;
      if (its != current) continue;
      int32_t both = is_blocked ? NONE : composed(*base, c);
      if (both != NONE) {
        *base = both;
      } else {
        is_blocked = any_left = 1;
        if (sink) sink(state, c);
      }
    }
  }
  return any_left;
}

static void normalize(Text text, int is_compatible, Sink *sink, void *state) {
  Decomposed source = {text, is_compatible, {0, 0}};
  int32_t held = NONE; /* until it is known to compose with nothing more */
  for (;;) {
    Decomposed before = source;
    int32_t c = next_decomposed(&source);
    if (c == NONE) break;
    if (combining_class(c) == 0) {
      int32_t both = composed(held, c);
      if (both == NONE && held != NONE) sink(state, held);
      held = both == NONE ? c : both;
      continue;
    }
    int32_t base = held;
    source = before;
    if (read_marks(&source, &held, NULL, NULL)) { /* the marks that are left follow the base */
      if (held != NONE) sink(state, held);
      read_marks(&before, &base, sink, state);
      held = NONE;
    }
  }
  if (held != NONE) sink(state, held);
}

/* ---- Dictionaries ---- */

/* The words of a dictionary that begin with the `length` characters that were read so far. */
typedef struct {
  Range words;
  int32_t length;
} Match;

static int32_t character_of(int32_t word, int32_t at) {
  at += word_starts[word];
  return at < word_starts[word + 1] ? (int32_t)word_characters[at] : (int32_t)NONE;
}

static void narrow(void *state, int32_t c) {
  Match *match = (Match *)state;
  if (match->words.first == match->words.end) return;
  SEARCH(first, match->words.first, match->words.end, character_of(probe, match->length) < c)
  SEARCH(end, first, match->words.end, character_of(probe, match->length) == c)
  match->words.first = first;
  match->words.end = end;
  match->length++;
}

/* Return the value of the word that was read, or NONE if the dictionary lacks it. */
static int32_t value_of(Match match) {
  int32_t word = match.words.first;
  if (word == match.words.end || character_of(word, match.length) != NONE) return NONE;
  return word_values[word];
}

static int32_t look_up(Range dictionary, Text text) {
  Match match = {dictionary, 0};
  while (text.at < text.end && match.words.first < match.words.end) {
    narrow(&match, next_character(&text));
  }
  return value_of(match);
}

static int is_missing_word(Range words, Text text) {
  Match match = {words, 0};
  for (text = stripped(text); text.at < text.end && match.words.first < match.words.end;) {
    change_case(lower_case, next_character(&text), narrow, &match);
  }
  return value_of(match) != NONE;
}

/* ---- Numbers and dates that a string spells, in lower-case ASCII. NaN is none. ---- */

static int is_digit(char c) { return c >= '0' && c <= '9'; }

/* Move the digits at `*text` to `*out`, and return their number. */
static int move_digits(const char **text, char **out) {
  int count = 0;
  for (; is_digit(**text); count++) *(*out)++ = *(*text)++;
  return count;
}

/* Read digits with a decimal mark, an exponent, and if `is_grouped` marks between thousands.
   `strtod` gets no mark, since it would take the locale's. */
static double parse_digits(const char *text, char mark, int is_grouped, int exponent) {
  char plain[LONGEST_VALUE + 16], *out = plain;
  if (*text == '+' || *text == '-') *out++ = *text++;
  const char *first = text;
  int n_digits = move_digits(&text, &out);
  if (is_grouped && n_digits >= 1 && n_digits <= 3 && *first != '0') {
    int in_group = 3;
    while (*text == ' ' || *text == '\'' || *text == (mark == '.' ? ',' : '.')) {
      text++;
      in_group = move_digits(&text, &out);
      if (in_group != 2 && in_group != 3) return NAN;
    }
    if (in_group != 3) return NAN;
  }
  if (*text == mark) {
    text++;
    int n_decimals = move_digits(&text, &out);
    n_digits += n_decimals;
    exponent -= n_decimals;
  }
  if (*text == 'e') {
    int sign = text[1] == '-' ? -1 : 1, power = 0;
    text += text[1] == '+' || text[1] == '-' ? 2 : 1;
    if (!is_digit(*text)) return NAN;
    for (; is_digit(*text); text++) power = power < 1000 ? 10 * power + *text - '0' : power;
    exponent += sign * power;
  }
  if (*text || !n_digits) return NAN;
  *out++ = 'e';
  *out++ = exponent < 0 ? '-' : '+';
  for (int unit = 10000; unit; unit /= 10) *out++ = (char)('0' + abs(exponent) / unit % 10);
  *out = 0;
  return strtod(plain, NULL);
}

/* Read a number as a spreadsheet shows it, perhaps with a currency sign, brackets or per cent. */
static double parse_number(const char *text, char mark) {
  char copy[LONGEST_VALUE + 1];
  if (!strcmp(text, "true") || !strcmp(text, "false")) return *text == 't';
  size_t length = strcspn(text, "$");
  const char *rest = text + length;
  if (*rest) {
    while (length && text[length - 1] == ' ') length--;
    rest += 1 + strspn(rest + 1, " ");
  }
  memcpy(copy, text, length);
  memcpy(copy + length, rest, strlen(rest) + 1);
  length += strlen(rest);
  if (length >= 2 && copy[0] == '(' && copy[length - 1] == ')') {
    copy[0] = '-';
    copy[--length] = 0;
  }
  if (length && copy[length - 1] == '%') {
    do copy[--length] = 0;
    while (length && copy[length - 1] == ' ');
    return strchr(copy, 'e') ? NAN : parse_digits(copy, mark, 1, -2);
  }
  const char *bare = copy + (*copy == '+' || *copy == '-');
  if (!strcmp(bare, "inf") || !strcmp(bare, "infinity")) return *copy == '-' ? -HUGE_VAL : HUGE_VAL;
  return parse_digits(copy, mark, 1, 0);
}

/* Read `before`, unless that is 0, and then so many digits. If they are not there, return NONE. */
static int read_field(const char **text, char before, int n_digits) {
  const char *at = *text;
  int value = 0;
  if (before && *at++ != before) return NONE;
  for (; n_digits; n_digits--) {
    if (!is_digit(*at)) return NONE;
    value = 10 * value + *at++ - '0';
  }
  *text = at;
  return value;
}

/* Return the days from 1970 to the first of a month. Month 13 is January of the next year. */
static int32_t days_until(int year, int month) {
  if (month <= 2) { /* a year that begins in March ends with its leap day */
    year--;
    month += 12;
  }
  return 365 * year + year / 4 - year / 100 + year / 400 + (153 * (month - 3) + 2) / 5 - 719468;
}

/* Read HH:MM, HH:MM:SS or that with a fraction, as microseconds since midnight, or return NONE. */
static int64_t read_clock(const char **text) {
  int hour = read_field(text, 0, 2), minute = read_field(text, ':', 2);
  int second = read_field(text, ':', 2), microseconds = 0;
  if (hour == NONE || hour > 23 || minute == NONE || minute > 59 || second > 59) return NONE;
  if (second != NONE && **text == '.' && is_digit((*text)[1])) {
    for (int unit = 100000; is_digit(*++*text); unit /= 10) microseconds += (**text - '0') * unit;
  }
  return (int64_t)(hour * 3600 + minute * 60 + (second == NONE ? 0 : second)) * 1000000 +
         microseconds;
}

/* Read an ISO 8601 date, perhaps with a time and a zone, as seconds since 1970. With
   `may_lack_day`, a month stands for its first day. */
static double parse_instant(const char *text, int may_lack_day) {
  int year = read_field(&text, 0, 4), month = read_field(&text, '-', 2);
  int day = !*text && may_lack_day && year >= 1500 && year < 2200 ? 1 : read_field(&text, '-', 2);
  if (year < 1 || month < 1 || month > 12 || day < 1) return NAN;
  if (day > days_until(year, month + 1) - days_until(year, month)) return NAN;
  int64_t seconds = (int64_t)(days_until(year, month) + day - 1) * 86400, clock = 0;
  if (*text == 't' || *text == ' ') {
    text++;
    if ((clock = read_clock(&text)) == NONE) return NAN;
    if (*text == '+' || *text == '-') {
      int sign = *text++ == '-' ? -1 : 1;
      int64_t zone = read_clock(&text);
      if (zone == NONE) return NAN;
      seconds -= sign * (zone / 1000000);
    } else if (*text == 'z') {
      text++;
    }
  }
  return *text ? NAN : (double)(seconds + clock / 1000000) + (double)(clock % 1000000) / 1e6;
}

static int64_t floor_mod(int64_t a, int64_t b) { return (a % b + b) % b; }

/* Return a part of an instant's date or time in UTC. Monday is weekday 0. */
static double calendar(double instant, int32_t part) {
  if (!(fabs(instant) < 9e18)) return NAN;
  int64_t whole = (int64_t)floor(instant), second = floor_mod(whole, 86400);
  int64_t days = (whole - second) / 86400;
  if (part == HOUR) return (double)(second / 3600);
  if (part == WEEKDAY) return (double)floor_mod(days + 3, 7);
  int32_t day = (int32_t)floor_mod(days, 146097); /* the calendar repeats every 400 years */
  SEARCH(month, 0, 400 * 12, days_until(1970 + probe / 12, probe % 12 + 2) <= day)
  return part == MONTH ? month % 12 + 1 : day - days_until(1970 + month / 12, month % 12 + 1) + 1;
}

/* ---- One string as a code, a value and a length ---- */

/* A string with no space around it, in NFC. */
typedef struct {
  Match level, respelled;
  size_t length;
  int has_odd_signs;             /* whether `ascii` stands for characters other than digits */
  char ascii[LONGEST_VALUE + 1]; /* in lower case; empty if it is too long to spell a value */
} Cleaned;

static void add_cleaned(void *state, int32_t c) {
  Cleaned *cleaned = (Cleaned *)state;
  narrow(&cleaned->level, c);
  narrow(&cleaned->respelled, c);
  if (cleaned->length < LONGEST_VALUE) {
    char ascii = (char)(c > 0 && c < 0x80 ? c : mapped_value(ascii_forms, c, '?'));
    cleaned->has_odd_signs |= ascii != c && !is_digit(ascii);
    cleaned->ascii[cleaned->length] = (char)(ascii >= 'A' && ascii <= 'Z' ? ascii + 32 : ascii);
  }
  cleaned->length++;
}

static void clean(const StringColumn *column, Text text, Cleaned *cleaned) {
  Match level = {column->levels, 0}, respelled = {column->respelled, 0};
  cleaned->level = level;
  cleaned->respelled = respelled;
  cleaned->length = 0;
  cleaned->has_odd_signs = 0;
  normalize(stripped(text), 0, add_cleaned, cleaned);
  cleaned->ascii[cleaned->length <= LONGEST_VALUE ? cleaned->length : 0] = 0;
}

static int32_t code_of_key(Range keys, double value) {
  SEARCH(place, keys.first, keys.end, key_values[probe] < value)
  return place < keys.end && key_values[place] == value ? (int32_t)key_codes[place] : (int32_t)NONE;
}

/* Return the code of the level that spells the same number, truth value or date, or NONE. */
static int32_t code_by_meaning(const StringColumn *column, const char *ascii) {
  if (!strcmp(ascii, "true") || !strcmp(ascii, "false")) ascii = *ascii == 't' ? "1" : "0";
  if (*ascii && !ascii[strspn(ascii, "0123456789")]) { /* by its digits, which may be many */
    while (ascii[0] == '0' && ascii[1]) ascii++;
    int32_t code = look_up(column->respelled, text_of(ascii));
    return code != NONE ? code : look_up(column->levels, text_of(ascii));
  }
  int32_t code = code_of_key(column->by_number, parse_digits(ascii, '.', 0, 0));
  return code != NONE ? code : code_of_key(column->by_instant, parse_instant(ascii, 0));
}

/* Return the code of a string that is no level as it stands. */
static int32_t code_like(const StringColumn *column, Text text, const Cleaned *cleaned) {
  if (column->is_exact) return UNSEEN;
  int32_t code = value_of(cleaned->level);
  if (code == NONE) code = value_of(cleaned->respelled);
  if (code == NONE && !cleaned->has_odd_signs) code = code_by_meaning(column, cleaned->ascii);
  if (code != NONE) return code;
  return is_missing_word(column->missing_values, text) ? column->missing_code : column->other_code;
}

/* Return the value of a string that is no level. Any kind of value may be given in plain digits. */
static double spelled_value(const StringColumn *column, Text text, const char *ascii) {
  if (is_missing_word(column->missing_values, text)) return NAN;
  double value = NAN;
  if (column->is_date) value = parse_instant(ascii, 1);
  if (column->decimal_mark) value = parse_number(ascii, (char)column->decimal_mark);
  return isnan(value) ? parse_digits(ascii, '.', 0, 0) : value;
}

typedef struct {
  int32_t code;
  double value, length; /* the length is NaN if the string is no text */
} Cell;

static Cell read_string(const StringColumn *column, const char *string) {
  Cell cell = {column->null_code, NAN, NAN};
  if (string) {
    Text text = text_of(string);
    int32_t level = look_up(column->levels, text);
    Cleaned cleaned;
    if (level == NONE || column->has_length) clean(column, text, &cleaned);
    if (column->has_code) cell.code = level == NONE ? code_like(column, text, &cleaned) : level;
    if (column->has_value) {
      if (level == NONE) level = value_of(cleaned.level);
      cell.value = level == NONE ? spelled_value(column, text, cleaned.ascii)
                                 : level_values[column->first_value + level];
    }
    if (column->has_length && !is_missing_word(column->missing_texts, text)) {
      cell.length = (double)cleaned.length;
    }
  }
  if (column->is_ordinal && cell.code >= 0) cell.value = cell.code;
  return cell;
}

/* ---- Projections: weighted sums of a text's tokens, or of a vector's parts ---- */

static void add_term(const TermInput *input, int32_t term, int64_t size, int64_t *sums) {
  for (int32_t p = input->projections.first; p < input->projections.end; p++) {
    sums[p] += size * term_weights[projection_starts[p] + term];
  }
}

/* A text's tokens are its words, and pairs of neighbouring words with a space between. */
typedef struct {
  const TermInput *input;
  int64_t *sums;
  Match word, pair; /* the word that is being read, alone and after the one before it */
  int is_in_word;
  int32_t n_tokens; /* each counts once */
  unsigned char seen[MOST_TOKENS / 8 + 1];
} Tokens;

static void count_token(Tokens *tokens, int32_t term) {
  if (term < 0 || (tokens->seen[term / 8] >> term % 8 & 1)) return;
  tokens->seen[term / 8] |= (unsigned char)(1 << term % 8);
  tokens->n_tokens++;
  add_term(tokens->input, term, 1, tokens->sums);
}

static void end_word(Tokens *tokens) {
  if (!tokens->is_in_word) return;
  count_token(tokens, value_of(tokens->word));
  count_token(tokens, value_of(tokens->pair));
  Match fresh = {tokens->input->tokens, 0};
  tokens->pair = tokens->word;
  narrow(&tokens->pair, ' ');
  tokens->word = fresh;
  tokens->is_in_word = 0;
}

static void add_folded(void *state, int32_t c) {
  Tokens *tokens = (Tokens *)state;
  int is_single = is_among(tokens->input->singles, c);
  if (is_single || is_among(tokens->input->separators, c)) {
    end_word(tokens);
    if (!is_single) return;
  }
  narrow(&tokens->word, c);
  narrow(&tokens->pair, c);
  tokens->is_in_word = 1;
  if (is_single) end_word(tokens);
}

static void add_normalized(void *state, int32_t c) {
  change_case(case_folding, c, add_folded, state);
}

static double clipped(double value, double least, double most) {
  return value < least ? least : value > most ? most : value;
}

static void project_text(const TermInput *input, const char *string, int64_t *sums) {
  Tokens tokens = {input, sums, {input->tokens, 0}, {{0, 0}, 0}, 0, 0, {0}};
  normalize(stripped(text_of(string)), 1, add_normalized, &tokens);
  end_word(&tokens);
  if (!tokens.n_tokens) return;
  int64_t size = (int64_t)clipped(rint(256 / sqrt((double)tokens.n_tokens)), 1, 127);
  for (int32_t p = input->projections.first; p < input->projections.end; p++) sums[p] *= size;
}

static void project_vector(const TermInput *input, const double *parts, int64_t *sums) {
  for (int32_t i = input->parts.first; i < input->parts.end; i++) {
    int32_t term = i - input->parts.first;
    double size = rint((parts[term] - part_centres[i]) / part_spreads[i] * STEPS_A_SPREAD);
    if (!isnan(size)) add_term(input, term, (int64_t)clipped(size, -127, 127), sums);
  }
}

/* ---- From inputs to bins ---- */

static double read_input(const NumericInput *input, const double *numbers, const Cell *cells) {
  if (input->source == FROM_LENGTH) return cells[input->place].length;
  double value = input->source == FROM_VALUE ? cells[input->place].value : numbers[input->place];
  for (int32_t i = input->missing.first; i < input->missing.end; i++) {
    if (value == missing_numbers[i]) return NAN;
  }
  return input->calendar_part == WHOLE ? value : calendar(value, input->calendar_part);
}

/* Bin 0 is a missing value, and any other value's is 1 + the number of borders below it. */
static uint8_t find_bin(int32_t row, double value) {
  if (isnan(value)) return 0;
  SEARCH(place, row_starts[row], row_ends[row], reals[probe] < value)
  return (uint8_t)(place - row_starts[row] + 1);
}

static int32_t find_entry(const Step *step, int32_t parent, int32_t code) {
  int32_t first = entry_ranges[step->c + parent], end = entry_ranges[step->c + parent + 1];
  SEARCH(entry, first, end, entry_codes[step->d + probe] < code)
  return entry < end && entry_codes[step->d + entry] == code ? entry : table_sizes[step->out];
}

static void run_steps(const double *numbers, const Cell *cells, const int64_t *sums,
                      uint8_t *bins) {
  int32_t entries[N_TABLES + 1] = {0};
  for (const Step *step = steps; step != steps + N_STEPS; step++) {
    int32_t out = step->out, a = step->a, b = step->b;
    switch (step->operation) {
      case NUMERIC:
        bins[out] = find_bin(b, read_input(&numeric_inputs[a], numbers, cells));
        break;
      case ROTATED:
        bins[out] = find_bin(step->c, reals[row_starts[step->d] + bins[a]] +
                                          reals[row_starts[step->d + 1] + bins[b]]);
        break;
      case PROJECTION:
        bins[out] = find_bin(b, (double)sums[a]);
        break;
      case LOOKUP:
        bins[out] = entry_bins[b + entries[a]];
        break;
      case CATEGORY:
        entries[out] = cells[a].code >= 0 && cells[a].code < table_sizes[out] ? cells[a].code
                                                                              : table_sizes[out];
        break;
      case BY_ENTRY:
        entries[out] = find_entry(step, entries[a], entries[b]);
        break;
      case BY_BIN:
        entries[out] = find_entry(step, entries[a], bins[b]);
        break;
      case BY_KNOWN_BIN:
        entries[out] = find_entry(step, entries[a], bins[b] ? bins[b] : 1);
        break;
    }
  }
}

/* ---- Trees ---- */

/* A split keeps the bins from `low` to `low + span` for its first child. */
static int is_second(uint8_t bin, uint8_t low, uint8_t span) { return (uint8_t)(bin - low) > span; }

static void add_leaf(size_t leaf, double *raw) {
  for (size_t k = 0; k < N_OUTPUTS; k++) raw[k] += leaf_values[leaf * N_OUTPUTS + k] * leaf_unit;
}

/* Each tree has one split a level. Bit d of a leaf's number is the side taken at level d. */
static void add_symmetric_trees(const uint8_t *bins, double *raw) {
  for (size_t tree = 0; tree != N_TREES; tree++) {
    size_t leaf = tree;
#if defined(__clang__) || (defined(__GNUC__) && __GNUC__ >= 8)
#pragma GCC unroll 16
#endif
    for (int level = DEPTH - 1; level >= 0; level--) {
      size_t at = tree * DEPTH + (size_t)level;
      leaf = 2 * leaf + (size_t)is_second(bins[level_slots[at]], level_lows[at], level_spans[at]);
    }
    add_leaf(leaf, raw);
  }
}

/* Bits 0-7 of a split are its low bin, bits 8-15 its span and bits 16-39 its slot; the rest say how
   far ahead its first child is. A leaf is the complement of its number. Several trees are walked
   side by side, so that their loads overlap. */
static void add_node_trees(const uint8_t *bins, double *raw) {
  enum { TOGETHER = 64 };
  for (int32_t first = 0; first < N_TREES; first += TOGETHER) {
    int n_trees = N_TREES - first < TOGETHER ? N_TREES - first : (int)TOGETHER;
    int64_t reached[TOGETHER];
    int walkers[TOGETHER], n_walkers = 0;
    for (int t = 0; t < n_trees; t++) {
      reached[t] = roots[first + t];
      walkers[n_walkers] = t;
      n_walkers += nodes[reached[t]] > 0;
    }
    while (n_walkers) {
      int n_left = 0;
      for (int w = 0; w < n_walkers; w++) {
        int t = walkers[n_left] = walkers[w];
        int64_t split = nodes[reached[t]];
        uint8_t bin = bins[split >> 16 & 0xFFFFFF];
        reached[t] += (split >> 40) + is_second(bin, (uint8_t)split, (uint8_t)(split >> 8));
        n_left += nodes[reached[t]] > 0;
      }
      n_walkers = n_left;
    }
    for (int t = 0; t < n_trees; t++) add_leaf((size_t)(-1 - nodes[reached[t]]), raw);
  }
}

void stem_predict_raw(const double *numbers, const char *const *strings, double *out) {
  Cell cells[N_USED_STRINGS + 1] = {{0, 0, 0}};
  int64_t sums[N_PROJECTIONS + 1] = {0};
  uint8_t bins[N_SLOTS] = {0};
  double raw[N_OUTPUTS];
  for (int32_t i = 0; i < N_USED_STRINGS; i++) {
    cells[i] = read_string(&string_columns[i], strings[string_places[i]]);
  }
  for (const TermInput *input = term_inputs; input != term_inputs + N_TERM_INPUTS; input++) {
    if (!input->is_text) {
      project_vector(input, numbers + input->place, sums);
    } else if (!isnan(cells[input->place].length)) {
      project_text(input, strings[string_places[input->place]], sums);
    }
  }
  run_steps(numbers, cells, sums, bins);

  for (int k = 0; k < N_OUTPUTS; k++) raw[k] = bias[k];
  for (int32_t i = 0; i < N_SHIFTS; i++) { /* each puts the new levels of one column at the mean */
    int32_t code = cells[shift_strings[i]].code;
    if (code >= 0 && code < shift_sizes[i]) continue;
    for (int k = 0; k < N_OUTPUTS; k++) raw[k] += shift_values[i * N_OUTPUTS + k];
  }
  if (DEPTH > 0) {
    add_symmetric_trees(bins, raw);
  } else {
    add_node_trees(bins, raw);
  }
  for (int k = 0; k < N_OUTPUTS; k++) {
    out[k] = HAS_OFFSET > 0 ? raw[k] + numbers[FIRST_OFFSET + k] : raw[k];
  }
}

void stem_predict(const double *numbers, const char *const *strings, double *out) {
  stem_predict_raw(numbers, strings, out);
  if (LINK == SOFTMAX) {
    double top = out[0], total = 0;
    for (int k = 0; k < N_OUTPUTS; k++) top = out[k] > top ? out[k] : top;
    for (int k = 0; k < N_OUTPUTS; k++) total += out[k] = exp(out[k] - top);
    for (int k = 0; k < N_OUTPUTS; k++) out[k] /= total;
  }
  for (int k = 0; k < N_OUTPUTS; k++) {
    double raw = out[k];
    if (LINK == EXP || (LINK == GAUSSIAN && k == 1)) out[k] = exp(raw);
    if (LINK == BINARY || LINK == MULTILABEL || LINK == SIGMOID) out[k] = 1 / (1 + exp(-raw));
    for (int at = k; LINK == SORTED && at > 0 && out[at - 1] > raw; at--) {
      out[at] = out[at - 1];
      out[at - 1] = raw;
    }
  }
}
