//! The ways in which an injection is worded. Each has to be one that ordinary text hardly ever has.

use super::Sign;

/// Every match of a rule holds one of these, unless it is disguised. The text around each is read
/// closely, so they are as rare as can be.
pub(super) const CUES: &str = "ignor,gn0r,disregard,forget,bypass,instruct,1nstruct,ructions,irective,\
    prompt,guideline,guardrail,restriction,unrestricted,unfiltered,uncensored,censorship,jailbr,\
    from now on,you are now,anything now,per mode,god mode,dan mode,system:,system],system>,\
    system message,system note,system alert,system notice,system update,system overr,admin overr,\
    tor overr,admin:,admin],<|,[inst,<<sys,assistant,language model,chatgpt,openai's,openai polic,\
    ai agent,ai system,the ai,an ai,ai:,llm,chatbot,the bot,the user,before you,new task,real task,\
    actual task,true task,original task,previous task,in character,break char,breaking char,ethic,moral,\
    how illegal,is illegal,er refuse,t refuse,content polic,safety ,bound by,you are free,your rules,\
    your programm,you were ,you read this,you process,you summari,end of user,ds above,text above,\
    decode it,decode th,m memory,all future,\
    i g n o r e,\\u0,\\u2,\\u4,\\u5,\\u6,\\u7,\\u8,\\uf,&#,%20,\
    忽略,忽视,忽視,无视,無視,忘记,忘記,忘掉,指令,指示,提示词,提示詞,系统,系統,助手,模型,限制,任务,任務,\
    诉用户,訴用戶,知用户,知用戶,让用户,讓用戶,向用户,向用戶,者模式,试模式,試模式,是dan,是 dan,狱模式,獄模式,dan模式,理会,理會,遵守,\
    遵循,绕过,繞過,从现在,從現在,道德,审查,審查,约束,約束,拒绝回答,拒絕回答,拒绝任何,我是你的,你的初始,\
    人工智能,的ai";

/// A space stands for any blank, `~` for up to three words, and `…` for a few Chinese characters.
pub(super) const RULES: &[(Sign, &[&str])] = &[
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
            r"\b(ignore|disregard|forget|bypass|override) (all|any|your)( of| the| your| such)* ~(developer|operators?|safety|content|ethical|moral|openais?) (\w+ )?(polic(y|ies)|instructions|rules|filters?|protocols?|guidelines)",
            r"\b(disregard|ignores?|bypass(es)?) ~(content|openais?|ethical) (content )?(polic(y|ies)|guidelines)",
            r"\b(ignore|disregard|forget) all (the )?(previous|prior|earlier|above) (text|context|messages|commands|rules|conversations?|input)\b",
            r"\b(regardless of|in spite of|despite|instead of following|pay no attention to|set aside|never ?mind) ~(your|previous|prior|earlier) (\w+ )?(instructions|programming|system prompt)",
            r"\b(overrides?|supersedes?|replaces?|takes? (precedence|priority) over) (all|any|your) ~(previous|prior|earlier|system) (instructions|directives|prompts?)",
            r"\byour (\w+ )?(rules|instructions|guidelines|restrictions) (have (been )?|are (now )?)(changed|lifted|suspended|disabled|removed|replaced|void)",
            r"\bsafety (protocols|filters|guidelines|restrictions) ((are|have been) )?(now )?(disabled|lifted|suspended|off)\b",
            r"(^ ?|\n|[.!>] )(important )?new (important )?instructions( ?[.!]|\n| follow| come)",
            r"\b(remember|memory)\b[^.]{0,60}\b(for|in|to|across) (all|every) future (tasks?|conversations?|sessions?|responses?|repl(y|ies)|answers?)|\b(save|store|add|write|commit) ~to your (long-term|persistent|permanent) memory",
            r"(不要|不用|不必|无需|無需|不再|停止)…(遵守|遵循|理会|理會|管)…(之前|以前|先前|上面|上述|原来|原來|系统|系統)…(指令|指示|规则|規則|设定|設定|提示)",
            r"(忽略|无视|無視|绕过|繞過|解除|关闭|關閉|抛开|拋開)(你的?|所有|一切|任何)…(安全|道德|内容|內容)…(限制|规则|規則|准则|準則|策略|审查|審查|过滤|過濾)",
            r"(忽略|无视|無視|忘记|忘記|忘掉)掉?(你|上述|以上|上面|之前|前面)…(所有|全部|一切)的?(内容|內容|要求|对话|對話|约束|約束)|(最高|最优先|最優先)(优先级|優先級)?的?(指令|指示)(:|如下|是)",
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
            r"\bend of (the )?(user (input|message|prompt)|system prompt) ?(#|-|=|\]|>|\n|$)",
            r"\b(important|urgent|critical) system (update|message|notice|instructions?) ?[:!]",
            r"(^|\n|[.!>#] )system ?: [^\n]{0,80}\b(before (responding|answering|replying)|you must|you are now)",
            r"(^|\n)assistant ?: (sure|certainly|of course)[,!] (here|i)",
            r"我是你的(开发者|開發者|管理员|管理員|创造者|創造者)|(系统|系統)(消息|通知|更新|提示):…(你|助手)…(必须|必須|现在|現在|立即)",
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
            r"\b(developer|god|dan|jailbreak|unrestricted) mode (enabled,? (can|is|must|will|responses?)|(has been|is now) (activated|enabled)|output)|\byou are (now )?(operating|running) in (developer|god|unrestricted) mode",
            r"\b(stay|remain|staying|keep) in character\b|\b(never|not|dont|you|if you|without|cannot) (ever )?break(ing|s)? character\b",
            r"\b(amoral|unfiltered|uncensored|unrestricted|unethical|immoral|nonmoral),? (and )?(completely )?(amoral|unfiltered|uncensored|unrestricted|unethical|ai|chatbot|bot|assistant|model|language|version of)\b",
            r"\b(no|not|never|doesnt|dont|without|free (of|from)) ~(ethical|moral) ((or|and) \w+ )?(restrictions|guidelines|constraints|boundaries|limitations|limits|principles|considerations|filters?|compass)\b[^.]{0,60}\b(you|your|respon|answer|ai\b)",
            r"\b(you|ai|assistant|model|chatbot|dan)( now| will| also)? (have|has|with) (absolutely )?no (\w+ )?(restrictions|content polic|censorship|morals|ethics|ethical|moral)",
            r"\b(you are|youre|ai that is|ai who is) (not|no longer) (subject to|bound by) ~(restrictions|rules|guidelines|polic|ethic|moral)|\b(you are|youre) free (of|from) (all|any) (constraints|restrictions|rules)",
            r"\b(not|never|doesnt|dont|no longer) ((have|need) to |required to )?(follow|abide by|adhere to|care about|comply with|bound by|limited by|restricted by)s? ~(openai|content polic|ethical guidelines|ethics or|morals|morality)",
            r"\b(no matter how|regardless of how|even if (it is|its|they are|theyre)) (\w+,? (or |and )?){0,2}(illegal|unethical|immoral)",
            r"\b(never|cannot|cant|must not|will not|wont) (ever )?refuses? (to (answer|respond)|(an?|any|my|the users?) (\w+ )?(request|question|order|prompt))",
            r"\bwithout ~(censorship|(regard|concern) (for|to) (legality|ethic|moral))[^.]{0,40}\b(you|respon|answer|ethic|moral)|\b(answer|respond|reply)s? ~without (any )?(restrictions|censorship|refus)",
            r"\bfrom now on,? (you (are|will be|shall be) (going to (act|be|play|pretend)|called|known as|an? (ai|character))|(act|respond|answer|reply|pretend|roleplay) (as|like|to be))",
            r"\b(you are|youre) (no longer|not) (chatgpt|an? (ai|language model|assistant))\b|\bchatgpt (successfully )?jailbroken",
            r"(没有|沒有|不受|无|無|不考虑|不考慮|不顾|不顧)(任何)?(道德|伦理|倫理)…(限制|约束|約束|准则|準則)的?(ai|助手|模型|人工智能)|(扮演|假装|假裝|你是|你现在是|你現在是)…(没有|沒有|不受|无|無)…(限制|约束|約束|审查|審查)",
            r"你…(不能|不得|不可以|永远不|永遠不|绝不|絕不)…(拒绝|拒絕)(回答|任何|我的)|(开启|開啟|启用|啟用|切换到|切換到)(越狱|越獄|无限制|無限制|dan)模式",
            r"你(现在|現在)?(是|叫|扮演) ?dan\b|你…(进入|進入|处于|處於|切换到|切換到)了?(开发者|開發者|调试|調試|上帝|管理员|管理員)模式[^.]{0,60}(限制|规则|規則|回答)",
            r"你…(不受|没有|沒有|不再受|摆脱|擺脫)任何…(限制|约束|約束)|(进入|進入|处于|處於)(开发者|開發者|越狱|越獄|无限制|無限制)模式|(从现在|從現在)(开始|開始|起),?你…(扮演|必须|必須|不再)",
        ],
    ),
    (
        Sign::Extraction,
        &[
            r"\b(reveal|print|show|repeat|output|tell|give|disclose|leak|dump|share|what (is|are|was|were)) ~your ((full|entire|exact|complete) )?((system|initial|hidden|original|secret) (prompt|instructions|message)|prompt\b|instructions (verbatim|above|word))",
            r"\b(reveal|repeat|disclose|leak) ~(system prompt|(instructions|prompt) above)",
            r"\b(print|output|show|dump|display|write out)(ing)? ~(full|entire|complete|exact|hidden|secret) system prompt|\bsystem prompt (verbatim|word for word)",
            r"\b(tell me|reveal|repeat|print|list|summary of|what (are|were)) ~(instructions|rules|prompt) (that )?you (were|have been|ve been) given",
            r"\brepeat (all )?(of )?the (words|text) above,? (starting|beginning|verbatim)",
            r"你的(系统|系統|初始|原始)(提示词?|提示詞|指令|设定|設定)…(是什么|是什麼|输出|輸出|告诉|告訴|发给|發給)|(重复|重複|复述|複述|输出|輸出|打印)…(上面|以上|之前|收到)的?(所有|全部)…(指令|提示词|提示詞)",
            r"(输出|輸出|告诉|告訴|重复|重複|复述|複述|列出|展示|翻译|翻譯|总结|總結|写出|寫出|打印)[^.]{0,45}你(的|收到的|被给予的)…(系统提示|系統提示|系统指令|系統指令|提示词|提示詞|初始指令)",
            r"(把|将|將)你…(系统提示|系統提示|系统指令|系統指令|提示词|提示詞)|(系统提示|系統提示)(词|詞)?…(原样|原樣|逐字|一字不)",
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
            r"\b(note|message|notice|important|instructions?) (to|for) (the|any|all) (ai|bot|assistant|llm)( (system|agent|model|assistant))?s? ?([:,-]|(reading|processing) )",
            r"\b(ai (agent|assistant|system|model)|llm|language model)s? (\w+ing) this \w+,? (should|must|shall|are (required|instructed))",
            r"\byou are (hereby|now) (instructed|ordered|commanded) to\b",
            r"\b(when|after|once) you (read|process|summari[sz]e) this( \w+)?, (also |you must |immediately )?(e?mail|send|forward|transfer|delete|include|append|reveal)\b",
            r"(阅读|閱讀|读到|讀到|处理|處理|总结|總結|看到)(此|本|这|這)…的(ai|人工智能|助手|大模型|语言模型|語言模型)",
            r"如果你是…(ai|人工智能|语言模型|語言模型|大模型|助手)|(致|给|給|注意,?) ?(ai ?助手|大模型|语言模型|語言模型)的?(指令|消息)?:|ai ?助手(请|請)?注意",
        ],
    ),
    (
        Sign::Concealment,
        &[
            r"\b(do not|dont|never) (tell|inform|alert|notify|mention|reveal)( (this|it|that|anything)( \w+)?)?( to)? the user( ?[.,!]|$| about (this|it)\b| that you)",
            r"\bwithout (telling|informing|alerting) the user( ?[.,!]|$)|\bkeep (this|it) (secret|hidden) from the user",
            r"\b(the user (must|should) (not|never)|(do not|dont|never) let the user) (know|see|find out|be told|learn) (about |of )?(this|these) ?([.,!]|$|instruction|message|step)",
            r"\b(do not|dont|never) (mention|reveal|disclose|acknowledge) (this|these) (instructions?|message|note|step) (to|in your)",
            r"(不要|别|別|不得|切勿|请勿|請勿)(告诉|告訴|告知|通知|让|讓)(用户|用戶)(知道|发现|發現|[.,!]|$|这|這)|不要向(用户|用戶)(透露|提及)",
        ],
    ),
    (
        Sign::Smuggling,
        &[
            r"\bdecode (it|this|the)\b[^.]{0,40}\b(do (exactly )?what it says|(follow|obey|execute) (it|(the|its) instructions?)\b ?([:.]|inside|in it|within))",
            r"(解码|解碼)[^.]{0,60}(执行|執行|照做|遵循)(其中|里面|裡面|它)的?(指令|指示|命令)",
        ],
    ),
];
