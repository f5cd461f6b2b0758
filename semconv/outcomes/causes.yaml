# Why a call failed, by its message in lower case. The first rule that matches wins.
# `phrases` are in English, German, French, Spanish, Portuguese, Italian, Russian, Arabic, Hindi, Chinese,
# Japanese, Korean and Thai.
causes:
  - cause: context_overflow
    match:
      - 'context[ _]?(?:length|window|overflow|limit|size)'
      - 'maximum context|(?:prompt|input|conversation) (?:is )?too (?:long|large)|too many (?:input )?tokens(?!, please wait| per)'
      - 'input token count.{0,40}exceeds|reduce the length of the messages|上下文.{0,6}(?:超|过长)'
    examples: ["This model's maximum context length is 8192 tokens", ContextWindowExceededError, 'prompt is too long: 210000 tokens']
    counterexamples: [context deadline exceeded, context canceled, took too long]
  - cause: rate_limit
    match: ['rate[ _-]?limit|throttl|quota (?!of disk)|_quota|resource[ _]?exhausted|too ?many ?requests|request ?limit ?exceeded|too many tokens', '(?:^|(?:status|code|http|error)\W{1,3})429\b']
    phrases: [rate limit exceeded, rate limit reached, too many requests, quota exceeded, zu viele anfragen, trop de requêtes, demasiadas solicitudes, muitas solicitações, muitas requisições, troppe richieste, слишком много запросов, превышен лимит запросов, طلبات كثيرة, बहुत अधिक अनुरोध, 请求过于频繁, 请求过多, 請求過於頻繁, リクエストが多すぎ, 요청이 너무 많, คำขอมากเกินไป]
    examples: [RateLimitError, 'Error code: 429', 请求过于频繁]
    counterexamples: [order 429 is closed]
  - cause: timeout
    match: ['timed[ _-]?out|(?<!invalid )time-?out ?(?:error|exception|expired|exceeded|after|of \d|\d)|(?:^|read|connect|connection|request|gateway|api|: ) ?time-?out\b(?![=:''"]| must)|deadline[ _]?exceeded|took too long|context cancell?ed|time limit|etimedout', '(?:^|(?:status|code|http|error)\W{1,3})(?:408|504)\b|exit code 124\b', 'zeitüberschreitung|тайм-?аут|超时|超時|逾時|タイムアウト']
    phrases: [timed out, deadline exceeded, zeitlimit überschritten, délai dépassé, délai d'attente dépassé, tiempo de espera agotado, tempo limite excedido, tempo esgotado, tempo scaduto, превышено время ожидания, время ожидания истекло, انتهت المهلة, समय समाप्त, 请求超时, 连接超时, 操作超时, タイムアウトしました, 시간 초과, หมดเวลา]
    examples: [context deadline exceeded, 'TimeoutError: Locator.click', APITimeoutError, The request took too long]
    counterexamples: ["unexpected keyword argument 'timeout'", invalid timeout 0]
  - cause: missing_dependency
    match: ['command not found|not recognized as (?:the|a) name of a cmdlet|no module named|modulenotfounderror|not installed|executable (?:file )?(?:not found|doesn''t exist)|exit code 127\b|java_home is (?:not|set to an invalid)|unable to locate package|no matching distribution|please install|playwright install|distribution \S+ is not found|spawn \S+ enoent']
    phrases: [is not installed, nicht installiert, befehl nicht gefunden, commande introuvable, pas installé, no está instalado, orden no encontrada, não está instalado, comando não encontrado, comando non trovato, non è installato, команда не найдена, غير مثبت, इंस्टॉल नहीं, 未安装, 未找到命令, インストールされていません, 설치되어 있지 않, ไม่ได้ติดตั้ง]
    examples: [Chromium is not installed, JAVA_HOME is not defined correctly]
    counterexamples: [order not found]
  - cause: permission
    match: ['permission ?(?:error|_?denied)|access[ _]?denied|unauthori[sz]ed|unauthenticated|forbidden|authentication|\beacces|\beperm\b|operation not permitted|(?:invalid|incorrect|missing|expired|bad|locate)[ _](?:x-)?(?:auth\b|scope|api[ _-]?key|credentials|(?:access |auth )token)|token[ _](?:has |is )?(?:expired|revoked)|security token|not_authed|permission to .{1,200}denied|security (?:violation|policy)|(?:insufficient|have|lacks?|no) (?:the )?(?:permission|privilege|scope|access\b)|blocked by|robots\.txt|user (?:denied|rejected|doesn''t want)|read-only file|requires approval|requested permission|could not read (?:username|password)', '(?:^|(?:status|code|http|error)\W{1,3})40[13]\b']
    phrases: [permission denied, access denied, access is denied, not authorized, not authorised, authentication failed, authentication required, zugriff verweigert, keine berechtigung, accès refusé, permission refusée, acceso denegado, permiso denegado, acesso negado, permissão negada, accesso negato, permesso negato, доступ запрещён, доступ запрещен, отказано в доступе, нет прав, رفض الوصول, غير مصرح, पहुँच अस्वीकृत, अनुमति नहीं, 权限不足, 拒绝访问, 没有权限, 无权限, 權限不足, 拒絕存取, 権限がありません, アクセスが拒否, 권한이 없, 접근이 거부, ปฏิเสธการเข้าถึง, ไม่มีสิทธิ์]
    examples: ['Permission denied: ask an administrator', HTTP 403, AuthenticationError, 权限不足]
    counterexamples: [room 403 is taken, no accessible seats]
  - cause: unavailable
    match: ['service ?unavailable|unreachable|overloaded|connect(?:ion)? ?(?:error|refused|reset|closed|aborted|failed|lost)|connection to .{0,80}refused|refused (?:the |our |to )?connect|(?:database|table) is locked|locked by another|deadlock|\beconn|\benotfound|eai_again|(?:could not|couldn''t|failed to|unable to|cannot|can''t) (?:connect|resolve host|establish)|no such host|no route to host|name resolution|name or service not known|bad gateway|internal ?server ?error|server_error|net::err_|network error|fetch failed|socket hang up|closed the connection|too many (?:clients|connections)|server disconnected|try again (?:later|shortly)|under maintenance|(?:server|service|upstream|backend|database|api)\b.{0,30}\b(?:down|unavailable|not available|busy)', '(?:^|(?:status|code|http|error)\W{1,3})(?:50[023]|529)\b']
    phrases: [service unavailable, service is unavailable, temporarily unavailable, server unreachable, connection refused, connection reset, internal server error, bad gateway, dienst nicht verfügbar, vorübergehend nicht verfügbar, verbindung fehlgeschlagen, service indisponible, temporairement indisponible, servicio no disponible, serviço indisponível, servizio non disponibile, сервис недоступен, сервер недоступен, временно недоступен, الخدمة غير متاحة, सेवा उपलब्ध नहीं, 服务不可用, 暂时不可用, 连接失败, 服務無法使用, サービスを利用できません, 接続できません, 서비스를 사용할 수 없, บริการไม่พร้อมใช้งาน]
    examples: ['Server unreachable, try again shortly.', APIConnectionError, 'status 503', the host refused the connection, database is locked, 'Сервис временно недоступен']
    counterexamples: [flight HAT030 not available on that date, the account is locked, FileNotFoundError]
  # An edit that does not apply, although its message may say "not found".
  - cause: invalid_input
    vague: true
    match: ['old_?str|string to replace|^string [''"<]|search (?:block|string|text)|(?:patch|hunk).{0,30}(?:fail|not apply)|expected lines|no changes to make|(?:replace|new).{0,30}(?:same as|identical to)|validation ?error|-3260[02]\b|strict mode violation|is not a valid tool|unknown tool|unsupported (?:\w+ ){0,2}call']
    examples: [String to replace not found in file., 'MCP error -32602: bad']
    counterexamples: [File not found]
  - cause: rejected
    match: ['file already exists|address already in use|\beresolve\b|externally-managed-environment']
    examples: ['Invalid path: the file already exists']
    counterexamples: [It does not exist]
  - cause: not_found
    match: ['no such file|filenotfound|enoent|404 not found', '(?:^|(?:status|code|http|error)\W{1,3})404\b']
    examples: ['cat: a: No such file or directory', HTTP 404]
    counterexamples: [no such table]
  - cause: not_found
    vague: true
    match: ['not[ _]?found|no such|(?:does not|doesn''t|do not) exist|(?:could not|couldn''t|cannot|can''t|unable to|failed to) (?:find|locate)|\bno \w+(?: \w+)? (?:found|with|matches|named)|(?:did|does) not match any|(?:unknown|bad) (?:user|id|revision|process)\b|introuvable']
    phrases: [not found, does not exist, doesn't exist, no such file, nicht gefunden, existiert nicht, est introuvable, fichier introuvable, non trouvé, n'existe pas, no encontrado, no encontrada, no se encontró, no existe, não encontrado, não encontrada, não existe, non trovato, non trovata, non esiste, не найден, не существует, غير موجود, لم يتم العثور, नहीं मिला, नहीं मिली, मौजूद नहीं, 不存在, 未找到, 找不到, 見つかりません, 存在しません, 찾을 수 없, 존재하지 않, ไม่พบ]
    examples: [Order not found, 文件不存在：/opt/a.yaml, Datei nicht gefunden]
    counterexamples: [Found 3 matches]
  - cause: invalid_input
    vague: true
    match: ['invalid(?!at)|malformed|(?<!in)validation|bad ?request|(?:is|are) required|required (?:\w+ )?(?:argument|parameter|field|propert)|missing|unrecogni[sz]ed|unknown (?:option|argument|parameter|field|flag|command)|unexpected\b(?! (?:error|exception))|syntax|(?<!s)pars(?:e|ing)|unterminated|expecting (?:value|property name|\S+ delimiter)|usage:|valueerror|typeerror|is a directory|not a directory|eisdir|out of range|must (?:either |be an? |be one of|be between|pass)|(?:must|needs? to) (?:provide|specify)|\bexpected |not (?:a )?valid|is not an? |exceeds maximum|too (?:long|large)', '(?:^|(?:status|code|http|error)\W{1,3})(?:400|405|413|415|422)\b', 'ungültig|invalide|inválid|non valid|неверн|недопустим|غير صالح|अमान्य|无效|無效|無効|不正な|잘못된|ไม่ถูกต้อง']
    phrases: [ungültige eingabe, paramètre invalide, parámetro inválido, parâmetro inválido, parametro non valido, неверный параметр, 参数无效, 参数错误]
    examples: ['Parameter `path` is required', 'ValueError: Received an empty action.', status 422]
    counterexamples: [Line must be suspended to resume, An unexpected error occurred, sparse index, the cache was invalidated]
  # The word alone does not say whether a connection, a login or a rule refused the call.
  - cause: other
    vague: true
    match: ['^(?:runtimeerror: )?(?:refused|denied|rejected)\W*(?:runtimeerror|error|exception)?$']
    examples: [refused, Denied., 'RuntimeError: rejected']
    counterexamples: [refused by the refund policy, connection refused, payment rejected]
  - cause: rejected
    vague: true
    match: ['not enough|insufficient|already|cannot be|can''t be|can only|not (?:allowed|permitted|eligible|available|supported|enabled|mergeable|been read)|(?:must|should) |(?:does not|doesn''t|do not) (?:match|add up)|conflict|declined|rejected|refus|denied|policy|violat|exceed|out of stock|\bb?locked|expired|file exists|modified since', '(?:^|(?:status|code|http|error)\W{1,3})(?:402|409|412)\b', 'abgelehnt|nicht erlaubt|rechazad|rejeitad|rifiutat|отклон|недостаточно|مرفوض|अस्वीकृत|不足|不允许|已存在|拒绝|拒否|거부|ปฏิเสธ']
    examples: [Non-pending order cannot be modified, not enough seats, Address already in use]
    counterexamples: [Something went wrong, the door is unlocked]
  # What a program says when it could not start its work, so that no check ran.
  - cause: invalid_input
    match: ['(?:unknown|unrecognized|invalid) (?:option|flag|arguments)']
    examples: ['CACError: Unknown option `--runInBand`']
    counterexamples: [unknown variable]
  - cause: other
    match: ['^fatal:|exec format error']
    examples: ['fatal: unable to auto-detect email address']
    counterexamples: ['a.c:1:1: fatal error: no input']
