#include "connectors/http/curl/url_template.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <memory>

#include "core/convert.h"
#include "core/text.h"

namespace batch::connectors {

UrlTemplate::UrlTemplate(std::string_view url, const Names& columns) {
    const std::string lowered = to_lower_ascii(url);
    if (!lowered.starts_with("http://") && !lowered.starts_with("https://"))
        throw Invalid("the URL must begin with https:// or http://");
    if (url.find('{') < url.find_first_of("/?", url.find("//") + 2))
        throw Invalid("a {column} can appear only in the URL's path or query, after its host");
    for (std::size_t open = url.find('{'); open != std::string_view::npos; open = url.find('{')) {
        const std::size_t close = url.find('}', open);
        if (close == std::string_view::npos) throw Invalid("a \"{\" in the URL is never closed");
        literals_.emplace_back(url.substr(0, open));
        column_indexes_.push_back(get_name_index("column", url.substr(open + 1, close - open - 1), columns));
        names_.push_back(columns[column_indexes_.back()]);
        url.remove_prefix(close + 1);
    }
    literals_.emplace_back(url);
    const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
    if (const CURLUcode code = curl_url_set(parsed.get(), CURLUPART_URL, join(literals_, "x").c_str(), 0);
        code != CURLUE_OK)
        throw Invalid(fmt::format("cannot read the URL: {}", curl_url_strerror(code)));
}

std::string UrlTemplate::expand(const ValueView* row) const {
    std::string url = literals_.front();
    for (std::size_t index = 0; index < column_indexes_.size(); ++index) {
        const ValueView value = row[column_indexes_[index]];
        std::string text;
        if (!value.is_null()) append_text(value, text);
        // In a path, "", "." and ".." would address the collection or its parent instead of the item.
        const bool in_path = url.find('?') == std::string::npos;
        if (value.is_null() || (in_path && (text.empty() || text == "." || text == "..")))
            throw BadItem(fmt::format("column {} is {}, which cannot be used in the URL",
                                      quoted(names_[index]), describe(value)));
        const std::unique_ptr<char, void (*)(void*)> escaped(
            curl_easy_escape(nullptr, text.c_str(), static_cast<int>(text.size())), curl_free);
        if (!escaped) throw BadItem(fmt::format("column {} is too long for a URL", quoted(names_[index])));
        url += escaped.get() + literals_[index + 1];
    }
    return url;
}

}  // namespace batch::connectors
