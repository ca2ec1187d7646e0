#include "shardwright/ui/widgets/inspector.h"

#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/ui/models/tensor_model.h"

#include <QFont>
#include <QFormLayout>
#include <QLabel>
#include <QPushButton>
#include <QVBoxLayout>

#include <algorithm>

namespace shardwright::ui {
namespace {

QString exactAndRounded(MaybeSize value, std::string (*round)(std::uint64_t))
{
    return value ? shown(round(*value) + (*value < 1000 ? "" : "  (" + groupDigits(*value) + ")")) : QString();
}

} // namespace

Inspector::Inspector()
    : m_title(new ElidedLabel(monoFont())), m_stepper(new QWidget), m_position(makeLabel({}, "muted")),
      m_figure(new ShapeFigure), m_facts(new QFormLayout)
{
    setObjectName("inspector");
    QFont bold = monoFont();
    bold.setBold(true);
    m_title->setFont(bold);
    m_title->setObjectName("inspectorTitle");
    const auto makeStep = [this](const QString& text, const char* name, const QString& description, bool forwards) {
        QPushButton* button = makeButton(
            text, name, this,
            [this, forwards] {
                const std::size_t count = m_tree->keys.members(m_node).size();
                showMember((m_member + (forwards ? 1 : count - 1)) % count);
            },
            "quiet");
        button->setAccessibleName(description);
        return button;
    };
    m_stepper->setLayout(makeRow({makeStep("‹", "previousMember", tr("Previous tensor of this row"), false), m_position,
                                  makeStep("›", "nextMember", tr("Next tensor of this row"), true), nullptr},
                                 0));
    m_facts->setHorizontalSpacing(16);
    m_facts->setVerticalSpacing(5);
    m_facts->setFieldGrowthPolicy(QFormLayout::AllNonFixedFieldsGrow);

    QVBoxLayout* column = makeColumn(this, {0, 10, 0, 0}, 4);
    column->addWidget(m_title);
    column->addWidget(m_stepper);
    column->addWidget(m_figure);
    column->addSpacing(4);
    column->addLayout(m_facts);
    column->addStretch();
    m_stepper->hide();
    m_figure->hide();
}

void Inspector::showNode(std::shared_ptr<const TensorTree> tree, KeyTree::NodeId node)
{
    m_tree = std::move(tree);
    m_node = node;
    showMember(0);
}

void Inspector::showKey(std::uint32_t key)
{
    const auto members = m_tree->keys.members(m_node);
    if (const auto found = std::ranges::find(members, key, &KeyTree::KeyRange::begin); found != members.end()) {
        showMember(static_cast<std::size_t>(found - members.begin()));
    }
}

void Inspector::showMember(std::size_t member)
{
    m_member = member;
    while (m_facts->rowCount() > 0) {
        m_facts->removeRow(0);
    }
    const auto members = m_tree->keys.members(m_node);
    const bool isLeaf = m_tree->keys.isLeaf(m_node);
    m_stepper->setVisible(isLeaf && members.size() > 1);
    m_position->setText(tr("%1 of %2").arg(shown(groupDigits(member + 1)), shown(groupDigits(members.size()))));
    if (isLeaf) {
        describeTensor(m_tree->tensor(members[member].begin));
    } else {
        describeGroup();
    }
}

void Inspector::addFact(const QString& caption, const QString& value)
{
    if (!value.isEmpty()) {
        QLabel* text = makeParagraph(breakable(value));
        text->setObjectName(caption);
        m_facts->addRow(makeLabel(caption, "muted"), text);
    }
}

void Inspector::describeTensor(const Tensor& tensor)
{
    const Checkpoint& checkpoint = *m_tree->checkpoint;
    m_title->setFullText(shown(tensor.name));
    m_figure->setVisible(tensor.shape.has_value());
    m_figure->showShape(tensor.shape.value_or(Shape()), tensor.dtype);
    addFact(tr("Shape"), tensor.shape ? shown(formatShape(*tensor.shape)) : tr("unknown without the weights file"));
    addFact(tr("Dtype"), tensor.dtype ? shown(tensor.dtype->name()) : QString());
    addFact(tr("Elements"), exactAndRounded(tensor.elements(), formatCount));
    addFact(tr("Size"), exactAndRounded(tensor.bytes(), formatBytes));
    addFact(tr("File"), shown(checkpoint.fileOf(tensor)));
    if (const auto range = tensor.data ? tensor.data->plainRange() : std::nullopt) {
        addFact(tr("Offset"), shown(groupDigits(range->offset)));
    } else if (tensor.shape) {
        addFact(tr("Values"), tensor.data ? tr("a view, or in pieces") : tr("not here"));
    }
    if (tensor.original && tensor.original->name != tensor.name) {
        addFact(tr("Was"), shown(tensor.original->name));
    }
    if (const Tie* tie = checkpoint.tieOf(tensor.name)) {
        Tie others = *tie;
        std::erase(others, tensor.name);
        addFact(tr("Tied to"), shown(listSome(others, 6)));
    }
}

void Inspector::describeGroup()
{
    const Checkpoint& checkpoint = *m_tree->checkpoint;
    const NodeTotals& totals = m_tree->totals[m_node];
    const bool isRoot = m_node == KeyTree::root;
    const bool isAll = totals.tensors == checkpoint.tensors.size();
    m_title->setFullText(isRoot ? shown(checkpoint.name) : shown(m_tree->keys.path(m_node)));
    m_figure->hide();
    addFact(isRoot && !isAll ? tr("Matches") : tr("Tensors"), shown(groupDigits(totals.tensors)));
    addFact(tr("Parameters"), exactAndRounded(totals.parameters, formatCount));
    addFact(tr("Size"), exactAndRounded(totals.bytes, formatBytes));
    if (const std::size_t copies = m_tree->keys.members(m_node).size(); copies > 1 && totals.bytes) {
        addFact(tr("Each of %1").arg(shown(groupDigits(copies))), shown(formatBytes(*totals.bytes / copies)));
    }
    addFact(tr("Dtype"), totals.dtype ? shown(totals.dtype->name()) : QString());
    addFact(tr("Shards"), checkpoint.shards.size() > 1 ? shardRange(totals) : QString());
    addFact(tr("Renamed"), totals.renamed > 0 ? shown(countOf(totals.renamed, "tensor")) : QString());
    if (isRoot) {
        addFact(tr("Folder"), shown(checkpoint.folder.string()));
        addFact(tr("Read from"), shown(checkpoint.entryFile));
        addFact(tr("Side files"), shown(listSome(checkpoint.sideFiles, 4)));
        m_facts->addRow(makeParagraph(
            '\n' + tr("Select a row for its details. F2 renames it, and a right click offers more."), "muted"));
    }
}

} // namespace shardwright::ui
