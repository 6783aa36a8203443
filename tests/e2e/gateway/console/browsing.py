PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)
