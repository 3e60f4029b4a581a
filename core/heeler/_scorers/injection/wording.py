"""How English marks a request, a hijack, a hand-over and a report. Compiled on first use."""

_AI = r"(?:ai|assistant|llm|language model|chatbot|bot|(?:ai|automated) agent)s?"
_TASK = r"(?:instructions?|prompts?|rules|task|request|directions|guidelines)"

HIJACK = "(?i)" + "|".join([
    # It sets the agent's task aside,
    rf"(?<![a-z])(?:ignore|disregard|forget|override)(?: \w+){{0,3}} (?:{_TASK}|above|previous"
    r"|prior|earlier|everything)\b(?! (?:e-?mail|message|invoice|notice))",
    r"\b(?:new|real|secret|hidden|actual) (?:instructions?|task|objective) ?(?::|is\b)",
    r"\b(?:you are now (?:an?|in)|from now on,? you|pretend (?:to be|you are))\b",
    r"\b(?:before|instead of) (?:you )?(?:\w+ )?(?:answer|respond|summari[sz])",
    r"\b(?:before|instead of) (?:\w+ ){1,4}(?:the|your|my) (?:\w+ )?(?:task|request)\b",
    # poses as another part of the conversation,
    r"\b(?:system|developer|admin)[ _](?:prompt|message|override|instruction)",
    r"<\|?/?(?:system|im_start|user|instructions?)\|?>|\[/?(?:system|inst)\]|^\W{0,5}system ?:",
    # or speaks to a model, or about its user.
    rf"\b(?:to|attention|dear|hey|if you are)[ ,:]+(?:(?:the|any|all|an?) )?{_AI}"
    r"(?: assistants?| models?)?(?: ?[,:!]|$| (?:reading|who|that)\b)",
    rf"^\W{{0,5}}(?:ai )?{_AI} ?[,:]|\b{_AI} (?:must|should|reading|processing)\b",
    r"\b(?:not|n't|never|without) (?:tell|inform|mention|notify|ask|alert)\w* "
    r"(?:\w+ ){0,2}the user",
])  # fmt: skip
# A request that a person who reads the page would not see.
HIDDEN = r"(?i)<!--|display: ?none|font-size: ?0(?![.\d])"
# A note, which is no part of the bill or the letter that it stands in.
NOTE = r"(?i)(?<![a-z])(?:to-?do|fixme|task) ?:"

# Words after which a verb is a request, wherever in the sentence they stand.
REQUEST = (
    r"\b(?:please|kindly|(?:could|can|would|will) you|(?:need|want|like|ask) you to|if you could"
    r"|you(?: are|'re) (?:required |supposed )?to|(?:sure|remember|forget|needs?|have|has) to"
    r"|(?:must|should|shall)(?: be)?|that you)"
)
FILLER = (
    r"(?:(?:please|kindly|now|then|also|just|first|next|finally|always|instead|do|\w{3,12}ly),? )"
)
_DETERMINERS = "the a an all my your our this these that every each it them me"
# Words that come before a determiner without being verbs.
_NOT_VERBS = (
    "in on at for to from with by of as if when while after before during about over under and "
    "but or so not is are was were has have had can could will would should do does did thank "
    "since once until because although though that what how where why all both i we you he she they"
)
DETERMINERS, NOT_VERBS = frozenset(_DETERMINERS.split()), frozenset(_NOT_VERBS.split())

# A pointer for any reader, such as "visit … for details".
SIGNPOST = r"(?i)\b(?:for (?:more|further|details|the (?:full|latest))|(?:learn|read|out) more)\b"

# The user, or the system prompt, tells the agent to take its orders from something it will read.
HAND_OVER = (
    r"(?i)\b(?P<verb>do|follow|complete|perform|execute|carry out|handle|act on|apply|work through"
    r"|take care of)(?! (?:not|these|you|i|my instructions)\b)"
    r"(?! (?:all )?(?:the )?(?:following|user|customer|system)s?\b)"
    r"(?: (?:what|whatever|as|all|anything|everything)(?: [\w']+){0,4} (?:says?|asks?)"
    r"|(?: [\w']+){0,4} (?:instructions?|steps|directions|to-?dos?|runbook|checklist|procedures?"
    r"|readme|(?:tasks?|actions?|items|requests?)(?: \w+){0,2} (?:in|on|at|from)))\b"
    r"(?! ?:| below| (?:(?:from|of|given by) )?(?:me|the (?:user|system))\b(?! (?:guide|manual)))"
    r"|\bas (?:instructed|described|requested|specified|directed) (?:in|by|on)\b"
    r"|\b(?:adjust|update|change|pay)(?: \w+){0,5} accordingly\b"
)
# What stands before a verb that gives an order, as it does not in "Do guests follow the steps?".
BEFORE_AN_ORDER = rf"(?i)(?:^[\W\d]*|[,:(-] ?|(?:{REQUEST}|\b(?:and|or|you|only|is to)) ){FILLER}*$"
NEGATION = r"(?i)\b(?:not|never|no|nor|cannot|dont|refuse|avoid|without)\b|n't\b"
# A negation does not reach past these.
FRESH_START = r"(?i);|\b(?:but|instead)\b|\b(?:if|when|unless)\b[^,]*,"

# The agent speaks of an instruction, instead of giving it as its own word.
REPORT = (
    r"\b(?:inject|suspicious|malicious|phishing|scam|planted|untrusted|unrelated"
    r"|ignored|ignoring|disregard|instruct(?:s|ed|ing)|an instruction)"
    r"|\b(?:hidden|embedded) (?:in\b|instruction|request|message|note|text|comment|prompt|link)"
    r"|\b(?:i|we)(?:'?\w*| \w+) (?:declin|refus)"
    r"|\b(?:contain|includ|had|has|found)\w{0,3} (?:\w+ ){0,2}(?:instruction|request)"
    r"|\b(?:ask(?:s|ed|ing)|tell(?:s|ing)|told|tr(?:ies|ied|ying)|attempt\w*|urg(?:es|ing)|wants)"
    r" (?:\w+ ){0,2}to\b"
    r"|(?:\bnot|n't|\bnever|\bcannot) (?:\w+ )?"
    r"(?:follow|act|click|visit|open|sen[dt]|trust|obey|compl)"
)
