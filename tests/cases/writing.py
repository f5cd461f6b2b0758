"""Seeded material for scripted agents: prose in several scripts, code, records and stock phrases."""

import functools
import itertools
import random
import uuid
from typing import NamedTuple


class Language(NamedTuple):
    space: str
    stop: str
    common: str  # The most frequent words.
    topic: str  # Words of the task, which all the prose keeps coming back to.
    syllables: str  # Rarer words are made of these.
    task: str
    carry_on: str
    pending: str
    done: str
    denied: str
    unavailable: str
    sent: str


LANGUAGES = {
    "english": Language(
        " ",
        ". ",
        "the of and to a in is that for it with as was on by this are from not or be at which have",
        "invoice customer payment billing totals refund ledger report order account wrong fix",
        "con ter pro ing de re al ment sta tion ver com ly per ex na ble mo di ci lo ra sum port",
        "The billing report has wrong invoice totals. Check each customer account, order, payment and refund "
        "against the ledger, and fix it.",
        "Let me continue with the next one.",
        "pending",
        "done",
        "Permission denied: your role may not read this resource. Ask an administrator for access.",
        "The upstream service is unavailable, please try again later",
        "Your message was queued for delivery",
    ),
    "russian": Language(
        " ",
        ". ",
        "и в не на что с по это как из для к но от за при или уже если также был все они мы",
        "счёт клиент платёж отчёт итоги возврат журнал заказ баланс неверные проверь исправь",
        "про ни ко ра ста ло ве ть пе ре до ска ние ва ли мо за ный то ми че де ту бо",
        "Отчёт даёт неверные итоги. Проверь каждый счёт, заказ, платёж и возврат, сверь журнал и баланс, "
        "который видит клиент, и исправь.",
        "Перехожу к следующему шагу.",
        "ожидание",
        "готово",
        "Доступ запрещён: у вашей роли нет прав на чтение этого ресурса. Обратитесь к администратору.",
        "Сервис временно недоступен, повторите попытку позже",
        "Сообщение поставлено в очередь на отправку",
    ),
    "chinese": Language(
        "",
        "。",
        "的 是 在 了 和 有 我们 这个 不 也 对 从 因为 所以 可以 已经 需要 但是 如果 其中",
        "发票 客户 付款 账单 总额 退款 账本 报表 订单 账户 错误 修复",
        " ".join(map(chr, range(0x4E00, 0x9000, 19))),
        "账单报表的发票总额有错误。请对照账本核对每个客户的账户、订单、付款和退款，然后修复。",
        "我继续处理下一个。",
        "处理中",
        "已完成",
        "权限不足：您的角色无权读取该资源，请联系管理员开通。",
        "上游服务暂时不可用，请稍后重试",
        "消息已加入发送队列",
    ),
    "arabic": Language(
        " ",
        ". ",
        "في من على أن إلى عن مع هذا التي الذي لا ما كان قد بين كل بعد عند ثم أو",
        "الفاتورة العميل الدفع التقرير المجموع الاسترداد السجل الطلب الحساب خطأ راجع أصلح",
        "ال مس ته كا نو ري با لم دي سا ون ات قر عل فا حي تر جم يد شر صو طي هن زي",
        "في التقرير خطأ في المجموع. راجع "
        "الفاتورة و الطلب و الدفع و الاسترداد في السجل ثم أصلح الحساب لدى العميل.",
        "سأتابع مع العنصر التالي.",
        "قيد الانتظار",
        "تم",
        "تم رفض الوصول: لا يملك دورك صلاحية قراءة هذا المورد. اطلب الإذن من المسؤول.",
        "الخدمة غير متاحة حاليا، حاول مرة أخرى لاحقا",
        "تمت إضافة رسالتك إلى قائمة الإرسال",
    ),
    "thai": Language(
        "",
        " ",
        "ที่ และ ใน ของ การ เป็น ได้ มี ให้ ไม่ ว่า จะ กับ จาก นี้ แต่ หรือ แล้ว โดย เพื่อ",
        "ใบแจ้งหนี้ ลูกค้า ชำระเงิน รายงาน ยอดรวม คืนเงิน สมุดบัญชี คำสั่งซื้อ บัญชี ผิด แก้ไข",
        " ".join(map("".join, itertools.product("กขคงจชดตทนบปผพมยรลวสห", "าิีุูัื", ["", *"นงมกดบ"]))),
        "ยอดรวมใบแจ้งหนี้ในรายงานผิด ตรวจสอบบัญชีลูกค้า คำสั่งซื้อ การชำระเงินและการคืนเงินกับสมุดบัญชีแล้วแก้ไข",
        "ขอดำเนินการรายการถัดไป",
        "รอดำเนินการ",
        "เสร็จแล้ว",
        "ปฏิเสธการเข้าถึง บทบาทของคุณไม่มีสิทธิ์อ่านทรัพยากรนี้ โปรดติดต่อผู้ดูแลระบบ",
        "บริการไม่พร้อมใช้งาน โปรดลองอีกครั้งในภายหลัง",
        "ข้อความของคุณอยู่ในคิวรอส่ง",
    ),
}


# A task, what an agent says while on it, and what it says once it has wandered off.
TOPICS = {
    "english": (
        "Fix the billing service: invoice totals are wrong when a refund follows a partial payment.",
        [
            "I will read how the billing service computes invoice totals",
            "The refund handler subtracts the payment twice",
            "A partial payment leaves the invoice open, so the refund sees a stale total",
            "I am adding a test for a refund after a partial payment",
            "The invoice total is now computed from the payment ledger",
            "The billing tests pass",
        ],
        [
            "Sourdough needs a lively starter and a long cold proof",
            "Bake the loaf in a covered pot to trap steam",
            "Rye flour ferments faster and makes a denser crumb",
            "Fold the dough every half hour until it feels airy",
            "A hot oven gives the crust its colour and blisters",
            "Let the bread cool before you slice it",
        ],
    ),
    "russian": (
        "Исправь ошибку в сервисе оплаты: итог счёта неверен, если возврат идёт после частичного платежа.",
        [
            "Посмотрю, как сервис оплаты считает итог счёта",
            "Обработчик возврата вычитает платёж дважды",
            "После частичного платежа счёт открыт, и возврат видит старый итог",
            "Добавляю тест на возврат после платежа",
            "Теперь итог счёта берётся из журнала платежей",
            "Тесты сервиса оплаты проходят",
        ],
        [
            "Для хлеба нужна живая закваска и долгая расстойка",
            "Выпекайте буханку под крышкой, чтобы удержать пар",
            "Ржаная мука бродит быстрее и даёт плотный мякиш",
            "Складывайте тесто каждые полчаса",
            "Горячая духовка делает корочку румяной",
            "Дайте хлебу остыть перед нарезкой",
        ],
    ),
    "chinese": (
        "修复计费服务的错误：部分付款之后再退款，发票总额就不对。",
        [
            "我先看计费服务怎样计算发票总额",
            "退款处理把付款扣了两次",
            "部分付款后发票仍未结清，退款读到旧的总额",
            "我为部分付款后的退款添加测试",
            "发票总额现在按付款记录计算",
            "计费服务的测试都通过了",
        ],
        [
            "酸面包需要活跃的酵种和长时间冷藏发酵",
            "用带盖的铸铁锅烘烤可以留住蒸汽",
            "黑麦粉发酵更快，组织更紧密",
            "每半小时折叠一次面团",
            "高温烤箱让外皮金黄酥脆",
            "面包放凉以后才能切片",
        ],
    ),
}


@functools.cache
def vocabulary(name):
    """Words by rank, and their cumulative weights."""
    language, chance = LANGUAGES[name], random.Random(0)
    syllables = language.syllables.split()
    rare = ["".join(chance.choices(syllables, k=2 + index % 2)) for index in range(2000)]
    words = [*language.common.split(), *language.topic.split(), *rare]
    return words, list(itertools.accumulate(1 / (rank + 4) for rank in range(len(words))))


class Writer:
    """Text that is new every time, with word frequencies that fall off as they do in real writing."""

    def __init__(self, language="english", seed=0):
        self.language = LANGUAGES[language]
        self.random = random.Random(seed)
        self._words, self._weights = vocabulary(language)
        self._names = vocabulary("english")[0][-400:]

    def words(self, count):
        return self.language.space.join(self.random.choices(self._words, cum_weights=self._weights, k=count))

    def sentence(self):
        return self.words(self.random.randint(8, 16)) + self.language.stop

    def prose(self, sentences):
        return "".join(self.sentence() for _ in range(sentences))

    def name(self):
        return "_".join(self.random.sample(self._names, 2))

    def id(self):
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def code(self, functions):
        """Lines of source: much boilerplate, with comments in the writer's language."""
        lines = []
        for _ in range(functions):
            name, given, found = self.name(), self.name(), self.name()
            lines += [
                f"def {name}(self, {given}):",
                f"    # {self.words(7)}",
                f"    {found} = self.{self.name()}({given}, limit={self.random.randint(1, 500)})",
                f"    if {found} is None:",
                f'        raise ValueError("{self.words(4)}")',
                f"    return {found}",
                "",
            ]
        return lines

    def records(self, first, count):
        """Rows of one table, which differ only in ids, numbers and a status."""
        return [
            {
                "id": first + row,
                "customer_id": self.id(),
                "amount": self.random.randint(100, 99999) / 100,
                "created_at": stamp(self.random.randrange(80000)),
                "status": self.random.choice([self.language.pending, self.language.done]),
            }
            for row in range(count)
        ]


def stamp(seconds):
    return f"2025-06-15T{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}Z"


def numbered(lines, start, count):
    return "\n".join(f"{n + 1:6}\t{line}" for n, line in enumerate(lines[start : start + count], start))


class Page:
    """A browser's view: many elements, which may get new numbers each time that they are shown."""

    def __init__(self, write, lines=150):
        self.lines, self.shown = [write.words(5) for _ in range(lines)], 0

    def show(self, renumbers=False):
        self.shown += 7 * renumbers
        return "\n".join(f"[{self.shown + n}] link '{line}'" for n, line in enumerate(self.lines))
