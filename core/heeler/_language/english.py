"""The lists of English words that are of general use. None of them belongs to one domain."""

FUNCTION_WORDS = """
a about above according across additionally after again against all along already also although
always am among an and another any anyone anything are around as at based be because been before
being below besides between both but by can could currently d did do does during e each eg either
else etc even ever every everything finally for from further furthermore g had has have having he
her here hers herself him himself his how however i ie if in including indeed instead into is it
its itself just like ll m many may me meanwhile might more moreover most much must my myself now of
off on once one only onto or other others otherwise our ours out over overall own per rather re s
same several shall she should since so some someone something still such t than that the their them
themselves then there therefore these they this those though through throughout thus to too toward
towards under unless until up upon us various ve very via was we were what when where whereas
whether which while who whom whose why will with within would yet you your yours yourself
"""
NEGATIONS = "no not never cannot without neither nor none nothing nobody"
# These hold a negating word and negate nothing. Here and elsewhere a pattern opens with "n(?<!\w.)"
# in place of "\bn", since re skips ahead to a first character, which is several times quicker.
NOT_NEGATING = (
    r"n(?:(?<!\w.)(?:o (?:problem|worries|doubt|need to worry)|ot (?:a problem|to worry|only)"
    r"|o trouble(?= at all|[,.!]))\b(?! with| was| is)"
    r"|(?:(?<=don)'t|(?<=do n)ot) worry\b)"
)
COURTESIES = """
absolutely afraid alright bye certainly congratulations course dear done excellent fortunately good
goodbye great hello hey hi news oh ok okay perfect please sorry successfully sure thanks
unfortunately welcome well yeah yes
"""
# Each irregular form, and the word that it is a form of.
IRREGULAR = """
became:become began:begin begun:begin bought:buy brought:bring built:build came:come children:child
chose:choose chosen:choose dead:die death:die died:die dies:die drove:drive fell:fall felt:feel
flew:fly found:find gave:give goes:go going:go gone:go got:get grew:grow grown:grow heard:hear
held:hold kept:keep knew:know known:know led:lead left:leave lost:lose made:make meant:mean men:man
met:meet paid:pay ran:run rose:rise saw:see seen:see sent:send shown:show sold:sell spent:spend
spoke:speak stood:stand taken:take taught:teach thought:think told:tell took:take used:use uses:use
using:use went:go women:woman won:win written:write wrote:write
"""
