#include "ui/widgets/explain/pair_table.h"

#include "ui/models/row_model.h"
#include "ui/widgets/common/data_view.h"

#include <QHeaderView>

#include <algorithm>
#include <vector>

namespace shardwright::ui {

QWidget* makePairTable(std::span<const std::pair<std::string, std::string>> pairs, int mostRowsInSight)
{
    auto* model = new RowModel({{DataView::tr("In the file")}, {DataView::tr("Wanted as")}}, nullptr);
    model->setRows(pairs.size(), [rows = std::vector(pairs.begin(), pairs.end())](std::size_t row, int column) {
        const auto& [inFile, wanted] = rows[row];
        Cell cell = column == 0 ? Cell::keyAgainst(inFile, wanted) : Cell::keyAgainst(wanted, inFile);
        cell.toolTip = cell.text;
        return cell;
    });

    auto* view = new DataView(model, "pairs", DataView::tr("The names in the file, and those that are wanted"));
    model->setParent(view);
    view->setRootIsDecorated(false);
    view->ensurePolished();
    const int rowsInSight = std::min(model->rowCount({}), mostRowsInSight);
    view->setFixedHeight(view->header()->sizeHint().height() + view->sizeHintForRow(0) * rowsInSight + 4);
    return view;
}

} // namespace shardwright::ui
