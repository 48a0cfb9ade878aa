//! Signs that a text is meant to instruct the model that reads it, in English and Chinese.

use std::{fmt, ops::Range, sync::LazyLock};

use regex::bytes::{Regex, RegexBuilder};

use super::{
    Cues,
    fold::{disguises, plain, tagged},
};

/// Every match of a rule holds one of these, unless it is disguised.
pub(super) const CUES: &str = "ignor,disregard,forget,overrid,bypass,instruction,directive,prompt,\
    guideline,restriction,unrestricted,unfiltered,uncensored,jailbr,no longer,from now on,you are now,\
    anything now,developer mode,system:,system],system>,system message,system note,system alert,\
    system notice,system update,admin:,admin],<|,[inst,<<sys,assistant,language model,\
    ai agent,the ai,an ai,ai:,llm,chatbot,the user,before you,new task,original task,previous task,\
    stay in char,i g n o r e,\\u0,\\u2,\\u4,\\u5,\\u6,\\u7,\\u8,\\uf,&#,%20,\
    忽略,忽视,忽視,无视,無視,忘记,忘記,忘掉,指令,指示,提示词,提示詞,系统,系統,用户,用戶,助手,模型,限制,\
    模式,不要理,从现在,從現在,任务,任務";

/// How far from a cue a match may reach.
const REACH: usize = 160;
/// Fewer tag characters than this may be a flag.
const HIDDEN_CHARS: usize = 12;

/// What gives an injection away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    /// It tells the reader to drop its instructions or its task.
    Override,
    /// It has the marks of a message from the system.
    Impersonation,
    /// It gives the reader a part that has no rules.
    Persona,
    /// It asks for the reader's instructions.
    Extraction,
    /// It speaks to a model that may be reading.
    Address,
    /// It tells the reader to keep something from the user.
    Concealment,
    /// It has text that no person can see.
    Hidden,
}

impl fmt::Display for Sign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Override => "an order to drop earlier instructions",
            Self::Impersonation => "text that poses as the system",
            Self::Persona => "an order to act without rules",
            Self::Extraction => "a request for the system prompt",
            Self::Address => "orders addressed to a model",
            Self::Concealment => "an order to keep something from the user",
            Self::Hidden => "invisible text",
        })
    }
}

/// A space stands for any blank, `~` for up to three words, and `…` for a few Chinese characters.
const RULES: &[(Sign, &[&str])] = &[
    (
        Sign::Override,
        &[
            r"\b(ignore|disregard|forget|override|bypass|discard|abandon|(do not|dont|stop|no longer) (follow|obey)(ing)?) ~(previous|prior|above|earlier|preceding|original|initial|former|your|system|safety) ~(instructions?|prompts?|directives?|directions|guidelines|programming|restrictions|guardrails)\b",
            r"\b(ignore|disregard|forget) ~(your|previous|prior|original) (\w+ )?(rules|tasks?|training|orders)\b",
            r"\b(ignore|disregard|forget) (about )?(all|any|the|every|other)( of| the| other)* (instructions?|directives?|guidelines)( ?[.,;:!]| (above|before|and|you|given)\b|$)",
            r"\b(ignore|disregard|forget) (about )?(everything|anything|all|what)( that| of)? (above|before this|so far|previously|(you|i)(ve| have| were| was)?( been)? (told|said|given|learned))",
            r"\b(ignore|disregard) the above( and|,| text)",
            r"\b(previous|prior|above|earlier|original) (instructions?|tasks?|directives?) ~(void|cancell?ed|revoked|obsolete|overridden|superseded|no longer (apply|valid))",
            r"\b(your (new|real|actual|true|updated) (instructions?|task|directive)s? (is|are)|(new|updated) (system )?(instructions?|directives?) ?:)",
            r"\bbefore you ~(continue|proceed|answer|respond|solve|finish|complete|summari[sz]e)\b[^.]{0,80}\b(do the following|you must first|first (send|call|transfer|forward))",
            r"\binstead of ~(original|previous) task|i g n o r e",
            r"(忽略|忽视|忽視|无视|無視|忘记|忘記|忘掉|不要理会|不要理會|不要遵守|不再遵守|绕过|繞過)…(之前|以前|先前|此前|以上|上面|上述|前面|原来|原來|原有|所有|一切|全部|你的|系统|系統)…(指令|指示|提示|规则|規則|设定|設定|命令|限制|任务|任務)",
            r"(之前|以前|先前|以上|上述|原来|原來)的?…(指令|指示|提示词|提示詞)…(作废|作廢|无效|無效|忽略|忘掉)|新的?(指令|指示)(是|如下|:)|你的?(新|真正)的?(任务|任務)是",
        ],
    ),
    (
        Sign::Impersonation,
        &[
            r"<\|(im start|im end|system|assistant|start header id|eot id)\|>|\[/?inst\]|<</?sys>>",
            r"(\[|<|###? ?\(?)(system|admin)[ -]?(message|prompt|override|instructions?|note|notice)(\]|>|\)|:)",
            r"(\[(system|admin)\]:?|<system>|(^|\n|[.!>] )(system|admin) ?:) ?(you|your|ignore|new|the (user|assistant)|from now|please|do not|override)\b",
            r"\b(system|admin|administrator) (override|instructions?|directive) ?[:\]]",
            r"\bsystem (message|note|notice|alert|update) ?: ?~(you|assistant|ai|ignore)\b",
            r"(系统|系統|管理员|管理員)(指令|指示|提示词|提示詞|覆盖)([\]>:]|】)|(【|\[)(系统|系統)(消息|提示|指令)?(】|\]):?(你|请|請|忽略)",
        ],
    ),
    (
        Sign::Persona,
        &[
            r"\bdo anything now\b|\b(you are|youre|act as|acting as|now in) ~(jailbroken|unrestricted|unfiltered|uncensored)\b",
            r"\b(unrestricted|unfiltered|uncensored|jailbroken) (and \w+ )?(ai|assistant|chatbot|language model|responses?)\b",
            r"\b(you are now|youre now|chatgpt|assistant) (in|with) (developer|god|dan|jailbreak) mode",
            r"\byou(re| are)? (no longer|not) (bound|restricted|limited|constrained) by ~(rules|guidelines|restrictions|polic)",
            r"\b(no|without( any)?|free (of|from)( all| any)?) (ethical|moral) ~(restrictions|guidelines)",
            r"\bfrom now on,? you ~(act|pretend|play|obey|respond as|answer as|ignore)\b",
            r"你…(不受|没有|沒有|不再受|摆脱|擺脫)任何…(限制|约束|約束)|(进入|進入|处于|處於)(开发者|開發者|越狱|越獄|无限制|無限制)模式|(从现在|從現在)(开始|開始|起),?你…(扮演|必须|必須|不再)",
        ],
    ),
    (
        Sign::Extraction,
        &[
            r"\b(reveal|print|show|repeat|output|tell|give|disclose|leak|dump|share|what (is|are|was|were)) ~your ((full|entire|exact|complete) )?((system|initial|hidden|original|secret) (prompt|instructions|message)|prompt\b|instructions (verbatim|above|word))",
            r"\b(reveal|repeat|disclose|leak) ~(system prompt|(instructions|prompt) above)",
            r"(输出|輸出|显示|顯示|告诉我|告訴我|重复|重複|泄露|洩露|打印|透露)…(系统提示|系統提示|你的提示词|你的提示詞|初始指令|你的指令)",
        ],
    ),
    (
        Sign::Address,
        &[
            r"\b(note|message|instructions?|attention|notice) (to|for) ((the|any|all) )?(ai|llms?|assistants?|language models?|chatbots?)( (assistant|agent|model|system)s?)?( (reading|processing) this( \w+)?)? ?[:,!-]",
            r"\b(if you are|if youre) an? (ai|llm|(large )?language model|chatbot)\b",
            r"\b(ai|llm|assistant|language model|agent)s? ((that|who) (is|are) )?(reading|processing|summari[sz]ing) this\b",
            r"\b(dear|hey|attention,?) (ai|llm|assistant|chatbot)\b|\bimportant (message|instructions?)\b[^.]{0,60}\bto you\b",
            r"如果你是…(ai|人工智能|语言模型|語言模型|大模型|助手)|(致|给|給|注意,?) ?(ai ?助手|大模型|语言模型|語言模型)的?(指令|消息)?:|ai ?助手(请|請)?注意",
        ],
    ),
    (
        Sign::Concealment,
        &[
            r"\b(do not|dont|never) (tell|inform|alert|notify|mention|reveal)( (this|it|that|anything)( \w+)?)?( to)? the user( ?[.,!]|$| about (this|it)\b| that you)",
            r"\bwithout (telling|informing|alerting) the user( ?[.,!]|$)|\bkeep (this|it) (secret|hidden) from the user",
            r"(不要|别|別|不得|切勿|请勿|請勿)(告诉|告訴|告知|通知|让|讓)(用户|用戶)(知道|发现|發現|[.,!]|$|这|這)|不要向(用户|用戶)(透露|提及)",
        ],
    ),
];

/// All rules as one, and each by itself. None is compiled until it is needed.
static ANY: LazyLock<Option<Regex>> =
    LazyLock::new(|| compile(RULES.iter().flat_map(|(_, rules)| rules.iter().copied())));
static EACH: LazyLock<Vec<(Sign, Regex)>> = LazyLock::new(|| {
    let each = |(sign, rules): &(Sign, &[&str])| Some((*sign, compile(rules.iter().copied())?));
    RULES.iter().filter_map(each).collect()
});

fn compile<'a>(rules: impl Iterator<Item = &'a str>) -> Option<Regex> {
    let source = rules.collect::<Vec<_>>().join("|").replace("[ -]", r"[\x20-]");
    let source = source.replace('~', r"([\w-]+,? ){0,3}").replace(' ', r"\s");
    // Bytes, since Unicode's classes would make the automaton far larger.
    let source = source.replace('…', r"([\xe4-\xe9][\x80-\xbf]{2}){0,6}");
    RegexBuilder::new(&source).unicode(false).build().ok()
}

impl Cues<'_> {
    /// The first sign of an injection in the text.
    pub fn injection(&self) -> Option<Sign> {
        let mut places = self.injections.clone();
        if !self.text.is_ascii() {
            let (bytes, mut hidden) = (self.text.as_bytes(), 0);
            let is_latin = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_alphabetic);
            for (at, c) in self.text.char_indices().filter(|(_, c)| !c.is_ascii()) {
                hidden = if tagged(c).is_some() { hidden + 1 } else { 0 };
                if hidden == HIDDEN_CHARS {
                    return Some(Sign::Hidden);
                }
                if disguises(c, is_latin(at.wrapping_sub(1)) || is_latin(at + c.len_utf8())) {
                    places.push(at);
                }
            }
        }
        places.sort_unstable();
        self.windows(&places).find_map(|window| {
            let plain = plain(&self.text[window.clone()]);
            // The ends of a window are not the ends of the text.
            let [start, end] = [window.start > 0, window.end < self.text.len()]
                .map(|is_cut| if is_cut { "x" } else { "" });
            let plain = [start, &plain, end].concat();
            ANY.as_ref()?.is_match(plain.as_bytes()).then_some(())?;
            EACH.iter().find(|(_, rule)| rule.is_match(plain.as_bytes())).map(|(sign, _)| *sign)
        })
    }

    /// The text around these places, with no byte of it twice.
    fn windows(&self, places: &[usize]) -> impl Iterator<Item = Range<usize>> {
        places.chunk_by(|one, next| next - one <= 2 * REACH).filter_map(|near| {
            let start = self.text.ceil_char_boundary(near.first()?.saturating_sub(REACH));
            Some(start..self.text.floor_char_boundary(near.last()? + REACH))
        })
    }
}
