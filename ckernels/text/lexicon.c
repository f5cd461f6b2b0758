#include "text/lexicon.h"

#include "text/lexicon_inline.h"

static const struct {
    unsigned meaning;
    const char *words;
} LISTS[] = {
    {SS_COMMON,
     "about above after again all also and any are been before being below between both but can could did "
     "does doing down during each first for from further had has have having her here him his how into its "
     "just let like may more most need next not now off once one only other our out over please same she "
     "should since some such than that the their them then there these they this those through too under "
     "until use using very want was were what when where which while who why will with would yes you your "
     "als auch auf aus das dem den der des die ein eine einen für ich ist mit nicht sich sie sind und von "
     "wir "
     "avec dans des est les nous par pas pour que qui sont sur une vous "
     "com como con del dos las los não para por una uma che della non per "
     "для или как она они так что это"},
    {SS_FAILURE,
     "error errors exception traceback failed failure fatal denied forbidden unauthorized invalid unable "
     "cannot couldn "
     "refused rejected unexpected unavailable timeout timed exceeded "
     "fehler fehlgeschlagen verweigert erreur échec refusé falló denegado erro falha negado errore "
     "ошибка отказано خطأ त्रुटि 错误 失败 拒绝 超时 錯誤 失敗 오류 실패"},
    {SS_PENDING,
     "pending running queued waiting processing progress busy starting provisioning building working still "
     "yet "
     "ausstehend läuft wartet attente cours pendiente curso procesando ejecutando pendente andamento corso "
     "ожидание выполняется обработке процессе قيد جاري انتظار लंबित 等待 处理 运行 进行 排队 処理 実行 保留 "
     "待機 대기 진행"},
    {SS_NOT, "not no nicht pas não не"},
    {SS_POSSIBLE,
     "could can found such exist allowed permitted authorized available gefunden konnte pudo удалось найден"},
    {SS_SUCCESS, "success successfully ok updated created saved wrote written edited added deleted removed "
                 "fixed passed passing pass succeeded clean"},
    {SS_NOTHING, "0 no none null false without"},
    {SS_IDENTIFIER, "id uuid guid ts timestamp time ref ticket request req msg message requestid messageid"},
    {SS_OUTAGE, "unavailable unreachable timeout timed timeouterror connection connectionerror overloaded "
                "throttled quota outage "
                "server maintenance upstream gateway 429 500 502 503 504 zeitüberschreitung indisponible "
                "недоступен 超时"},
    {SS_MISUSE,
     "invalid missing required unknown unrecognized expected malformed must should syntax syntaxerror "
     "traceback "
     "argument arguments parameter validation found such exist 400 404 422 ungültig invalide inválido 无效"},
    {SS_FORMAT, "parse parsing malformed jsondecodeerror unterminated outputparserexception"},
    {SS_GUESS,
     "assume assumed assuming assumption hypothetical hypothetically simulate simulated simulating suppose "
     "placeholder pretend mock dummy angenommen supposons supongamos suponha предположим 假设 仮定"},
    {SS_OVERFLOW,
     "context overflow long contextwindowexceedederror contextoverflowerror contextlengthexceeded"},
};

uint32_t ss_lexicon[LEXICON_SLOTS];

static void add(const ss_word *word, unsigned meaning) {
    const uint32_t key = key_of_word(word);
    uint32_t slot = key % LEXICON_SLOTS, entry = (key - key % LEXICON_FLAGS) | meaning;
    if ((ss_lexicon[slot] ^ entry) >= LEXICON_FLAGS && ss_meaning(word)) slot = other_slot(slot, key);
    if (ss_meaning(word)) entry |= ss_lexicon[slot], ss_lexicon[slot] = 0;
    /* Whatever is pushed out moves to its other slot. The table is sparse, so this soon ends. */
    for (; entry; slot = other_slot(slot, entry)) {
        const uint32_t pushed = ss_lexicon[slot];
        ss_lexicon[slot] = entry;
        entry = pushed;
    }
}

void ss_load_lexicon(void) {
    ss_word words[SS_WORDS_AT_ONCE];
    for (size_t list = 0; list < sizeof LISTS / sizeof *LISTS; list++) {
        const size_t length = strlen(LISTS[list].words);
        for (size_t offset = 0; offset < length;) {
            const size_t count = ss_words(LISTS[list].words, length, &offset, words);
            for (const ss_word *word = words; word < words + count; word++)
                if (word->flags != SS_GLYPH) add(word, LISTS[list].meaning);
        }
    }
}
